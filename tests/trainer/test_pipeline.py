import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from butfor.statistics import shift
from butfor.times import now
from butfor_trainer import schedule
from butfor_trainer.data.holdout import gate_rows
from butfor_trainer.fitting import tuning
from butfor_trainer.pipeline import Run
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.servers import eventually, free_port

CAUSE = "--method", "cause-prod-c"
ON_THE_SAME_BUDGET = """
import runpy, butfor_trainer.fitting.tuning as tuning
tuning.BUDGET = 2
runpy.run_module("butfor_trainer", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def quick_drift(monkeypatch):
    monkeypatch.setattr(shift, "MOST_ROWS", 200)


def active(butfor):
    return [each["version"] for each in butfor.json("models", "list") if each["active"]]


def scheduled(butfor):
    with butfor.opened() as (settings, database):
        return schedule.one_round(database, settings, Run("cause-prod-c", promotion="scheduled"))


def replace_log(butfor, rows):
    butfor.run("imports", "undo", butfor.json("imports", "list")[-1]["id"])
    butfor.load("impressions", rows)


def shuffled(rows, seed):
    return rows.with_columns(pl.col("reward").shuffle(seed))


def test_training_on_nothing_says_what_to_import(butfor):
    assert "butfor import impressions" in butfor.refusal("train")
    assert "butfor train" in butfor.refusal("recommend")


def test_with_no_uniform_rows_it_trains_and_says_so(butfor):
    butfor.load("impressions", logs.impressions(uniform=0))
    result = butfor.call("train", *CAUSE, "--json")
    assert "uncalibrated" in result.err
    assert json.loads(result.out).items() >= {"version": 1, "promoted": True, "calibrated": False}.items()


def test_the_gates_rows_are_the_same_as_the_log_grows_and_leave_no_trace():
    rows = logs.impressions(6000)
    small, large = logs.as_log(rows.head(3000).filter(pl.col("user_id") != "u0")), logs.as_log(rows)
    named = [
        {(log.users[u], log.items[i]) for u, i in zip(g.user, g.item, strict=True)}
        for log in (small, large)
        for g in [gate_rows(log, log.impressions)]
    ]
    assert set() < named[0] < named[1]
    gate = gate_rows(large, large.impressions)
    assert len(gate) / large.impressions.uniform.sum() == pytest.approx(0.1, abs=0.03)
    assert not large.without(gate).impressions.among(gate).any()


def test_validation_rows_take_the_gates_place_and_are_never_fitted(butfor):
    butfor.load("impressions", logs.impressions())
    file = butfor.file(logs.impressions(300, seed=1, users=80), "valid.csv")
    counts = butfor.json("train", *CAUSE, "--validation", file)["counts"]
    assert (counts["control"] + counts["uniform"], counts["held_out"], counts["users"]) == (3000, 300, 60)


def test_the_gate_holds_back_a_clearly_worse_model(butfor):
    rows = logs.impressions(8000)
    butfor.load("impressions", rows)
    butfor.run("train", *CAUSE)
    assert butfor.json("train", *CAUSE, "--seed", 1)["gate"]["outcome"] == "passed"
    assert not butfor.json("train", *CAUSE, "--no-promote")["promoted"]
    replace_log(butfor, shuffled(rows, 0))
    result = butfor.json("train", *CAUSE, "--validation", butfor.file(logs.impressions(seed=1)))
    assert (result["promoted"], active(butfor)) == (False, [2])
    assert "clearly worse than version 2" in result["reason"]


def test_with_little_evidence_a_person_promotes_and_a_schedule_does_not(butfor):
    butfor.load("impressions", logs.impressions(300))
    assert scheduled(butfor).promoted  # the first
    butfor.load("impressions", logs.impressions(10, seed=1))
    assert not scheduled(butfor).promoted
    assert "Promoted: too little evidence" in butfor.run("train", *CAUSE)


@pytest.mark.parametrize("uniform", [0.02, 0.9], ids=["few rows", "many rows"])
@pytest.mark.parametrize("which", ["all", "control"])
def test_a_scheduled_model_of_shuffled_rewards_never_goes_live(butfor, uniform, which):
    rows = logs.impressions(8000, uniform)
    butfor.load("impressions", rows)
    butfor.run("train", *CAUSE)
    log = logs.as_log(rows)
    judged = pl.Series(log.impressions.among(gate_rows(log, log.impressions))) & (which == "control")
    for seed in range(3):
        replace_log(butfor, pl.concat([rows.filter(judged), shuffled(rows.filter(~judged), seed)]))
        assert not scheduled(butfor).promoted
    assert active(butfor) == [1]


def test_a_schedule_waits_for_news_respects_a_rollback_and_prunes(either):
    def news_then_train(seed):
        either.load("impressions", logs.impressions(50, seed=seed))
        return scheduled(either)

    either.load("impressions", logs.impressions(8000))
    assert scheduled(either).promoted
    assert scheduled(either) is None
    assert news_then_train(1).promoted
    assert either.json("models", "rollback") == {"active": 1}
    assert "rollback is in force" in news_then_train(2).reason
    either.run("models", "promote", 2)
    assert [news_then_train(seed).promoted for seed in range(3, 7)] == [True] * 4
    assert [each["pruned"] for each in either.json("models", "list")] == [True] * 2 + [False] * 5
    assert len(list((either.folder / "home/models").iterdir())) == 5
    assert "pruned" in either.refusal("models", "promote", 1)
    assert either.sql("SELECT name FROM reports WHERE name = 'drift'")


def test_a_window_that_closes_is_news(butfor):
    logs.trained(butfor)
    assert scheduled(butfor) is None
    butfor.settings["attribution_window"] = "1s"
    logs.store(butfor, [logs.recommendation("u1", ["i1"], timestamp=now())])
    assert eventually(lambda: scheduled(butfor)).version == 2


def test_a_run_killed_while_publishing_leaves_nothing_behind(butfor):
    logs.trained(butfor)
    dying = (
        "import os, butfor.storage.registry as r, butfor_cli.main as m; r.promote = lambda *_: os._exit(9); m.main()"
    )
    command = [sys.executable, "-c", dying, "train", *CAUSE]
    assert subprocess.run(command, env=butfor.environment(), capture_output=True).returncode == 9
    assert [each["version"] for each in butfor.json("models", "list")] == [1]
    butfor.load("impressions", logs.impressions(50, seed=1))
    assert scheduled(butfor).version == 2
    assert len(list((butfor.folder / "home/models").iterdir())) == 2


def test_the_schedule_outlives_an_empty_log(butfor):
    command, output = ([sys.executable, "-m", "butfor_cli", "train", *CAUSE, "--every", "1s"], butfor.folder / "output")
    with (
        output.open("w") as file,
        subprocess.Popen(command, env=butfor.environment(), stdout=file, stderr=file) as trainer,
    ):
        try:
            eventually(lambda: "nothing to learn from" in output.read_text(), 60)
            butfor.load("impressions", logs.impressions(200))
            eventually(lambda: "no new data" in output.read_text(), 60)
        finally:
            trainer.kill()
    assert active(butfor) == [1]


def test_two_processes_publish_one_model_as_good_as_one_process(on_postgres):
    on_postgres.load("items", logs.catalogue())
    on_postgres.load("impressions", logs.impressions(6000))
    alone = on_postgres.json("train")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        str(free_port()),
    ]
    done = subprocess.run(
        [*torchrun, on_postgres.file(ON_THE_SAME_BUDGET, "trainer.py")],
        env=on_postgres.environment() | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["counts"] == alone["counts"]
    test = on_postgres.file(logs.impressions(20_000, seed=1))
    aucs = [
        on_postgres.json("evaluate", test, "--model", each["version"])["auc"]
        for each in on_postgres.json("models", "list")
    ]
    assert len(aucs) == 2
    assert abs(aucs[0] - aucs[1]) < 0.005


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
