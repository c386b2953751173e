import json

import numpy as np

from butfor_trainer.fitting import tuning
from butfor_trainer.methods.task import TrainingOptions
from butfor_trainer.pipeline import TrainingRequest, train
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.training import CAUSE, active


def test_training_on_nothing_says_what_to_import(butfor):
    assert "butfor import impressions" in butfor.refusal("train")
    assert "butfor train" in butfor.refusal("recommend")


def test_with_no_uniform_rows_it_trains_and_says_so(butfor):
    butfor.load("impressions", logs.impressions(uniform=0))
    result = butfor.call("train", *CAUSE, "--json")
    assert "uncalibrated" in result.err
    assert json.loads(result.out).items() >= {"version": 1, "promoted": True, "calibrated": False}.items()


def test_coat(data, tmp_path, monkeypatch, usual_budget):
    monkeypatch.setattr(tuning, "BUDGET", usual_budget)
    aucs = []
    for split in sorted(data.glob("coat/split-*")):
        butfor = Butfor(tmp_path / split.name)
        butfor.run("import", "impressions", split / "train.csv")
        butfor.run("train", *CAUSE)
        aucs.append(butfor.json("evaluate", split / "test.csv")["auc"])
    assert len(aucs) == 5
    assert np.mean(aucs) >= 0.765


def test_a_version_that_a_person_promotes_during_a_run_is_not_replaced_by_it(butfor):
    logs.trained(butfor).run("train", *CAUSE, "--no-promote")

    def promote_meanwhile(step, *_):
        if step == "fitting":
            butfor.run("models", "promote", 2)

    with butfor.opened() as (settings, database):
        trained = train(database, settings, TrainingRequest("cause-avg", TrainingOptions(progress=promote_meanwhile)))
    assert (trained.promoted, active(butfor)) == (False, [2])
    assert "version 2 was made active" in trained.reason
