import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from butfor.times import now
from butfor_trainer import pipeline, schedule
from tests.support import logs
from tests.support.servers import eventually
from tests.support.training import CAUSE, active, scheduled

pytestmark = pytest.mark.usefixtures("quick_drift")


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
    dying = "import os, butfor.model.registry as r, butfor_cli.main as m; r.promote = lambda *_: os._exit(9); m.main()"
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


def test_after_no_promote_the_next_version_is_the_first_to_go_live(butfor):
    """There is too little evidence to pass the gate, and no new data."""
    butfor.load("impressions", logs.impressions(300))
    butfor.run("train", *CAUSE, "--no-promote")
    assert scheduled(butfor).promoted
    assert active(butfor) == [2]


@pytest.mark.parametrize(
    "error",
    [ValueError("odd data"), MemoryError(), OSError(28, "full"), pl.exceptions.PanicException("bug")],
    ids=lambda error: type(error).__name__,
)
def test_the_schedule_outlives_any_kind_of_error(butfor, monkeypatch, error):
    butfor.load("impressions", logs.impressions(300))
    train, failures, warnings = pipeline.train_holding_lock, [error], []

    def failing_once(*arguments):
        if failures:
            raise failures.pop()
        return train(*arguments)

    monkeypatch.setattr(pipeline, "train_holding_lock", failing_once)
    with butfor.opened() as (settings, database):
        request = pipeline.TrainingRequest("cause-avg")
        assert next(schedule.train_on_schedule(database, settings, request, every=1, warn=warnings.append)).version == 1
    [warning] = warnings
    assert f"nothing was trained: {type(error).__name__}" in warning


def test_a_failure_to_measure_drift_does_not_cost_the_round_its_version(butfor, monkeypatch):
    logs.trained(butfor).load("impressions", logs.impressions(50, seed=1))
    monkeypatch.setattr(schedule, "store_drift", lambda *_: np.linalg.inv(np.zeros((2, 2))))
    assert scheduled(butfor).version == 2
