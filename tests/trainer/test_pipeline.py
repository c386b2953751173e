import json

import numpy as np

from butfor_trainer.fitting import tuning
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.training import CAUSE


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
