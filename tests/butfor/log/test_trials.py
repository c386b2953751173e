"""The log keeps the lists that a request could have got, and trials are never taken for the uniform slice."""

import json

import polars as pl
import pyarrow.parquet as pq
import pytest

from butfor.log.items import TRIAL_FIELDS
from butfor.log.reader import LogReader
from butfor.log.samples import DriftSamples
from butfor.settings import RewardRule
from butfor.times import DAY, HOUR, now
from tests.support import archives, logs
from tests.support.butfor import Butfor

RULE = RewardRule(("click",), HOUR)
POSSIBLE = [["a", "b"], ["c", "d"]]


def read(butfor, ask):
    with butfor.opened() as (_, database), database.read() as connection:
        return pl.concat(ask(LogReader(connection, now())))


def logged_items(butfor):
    return read(butfor, lambda log: log.recommendations(RULE, 0))["items"].struct.unnest()


def with_fields(row, **fields):
    return row | {"items": json.dumps(json.loads(row["items"]) | fields)}


def archive_in_format_1(butfor):
    butfor.run("archive", "--older-than", "1d")
    for path in archives.files(butfor):
        pl.read_parquet(path).drop(TRIAL_FIELDS).write_parquet(path, metadata={"butfor_archive_format": "1"})
    butfor.sql("UPDATE archive_files SET format = 1")


@pytest.mark.parametrize("archived", [False, True])
def test_a_list_is_read_with_the_lists_that_could_have_been_drawn(either, archived):
    lists = [logs.drawn("u", POSSIBLE, [0.8, 0.1], shown, ago=(5 - shown) * DAY) for shown in (0, 1)]
    logs.store(either, [*lists, logs.recommendation("u", ["a"], 3 * DAY)])
    if archived:
        either.run("archive", "--older-than", "1d")
    expected = [(POSSIBLE, [0.8, 0.1], None), (POSSIBLE, [0.8, 0.1], True), (None, None, None)]
    assert logged_items(either)["possible", "chances", "trial"].rows() == expected


def test_the_free_places_of_a_trial_have_their_own_source_which_survives_export_and_import(butfor, tmp_path):
    trial = logs.drawn("u", [["pin", "b"], ["pin", "d"]], [0.8, 0.1], shown=1, ago=3 * HOUR)
    trial = with_fields(trial, explored=[False, True], fixed=[1], pool=29)
    ranked_with_a_draw = with_fields(logs.drawn("u", POSSIBLE, [0.8, 0.1]), item_id=["a", "z"], explored=[False, True])
    logs.store(butfor, [trial, ranked_with_a_draw])
    exported = butfor.export("impressions")
    assert exported["source"].to_list() == ["control", "trial", "control", "uniform"]

    other = Butfor(tmp_path / "other")
    other.load("impressions", exported)
    assert other.export("impressions")["source"].equals(exported["source"])
    for shop in butfor, other:
        with shop.opened() as (settings, database), database.read() as connection:
            control, uniform = DriftSamples(LogReader(connection, now()), settings, now()).exposure()
        assert (sorted(control["item_id"]), list(uniform["item_id"])) == (["a", "pin"], ["z"])


def test_a_list_that_could_have_been_a_trial_is_explorable_with_no_uniform_slice(either):
    lists = [
        logs.drawn("trials", POSSIBLE, [0.9, 0.1], ago=3 * DAY),
        logs.drawn("only one list", POSSIBLE[:1], [1.0], ago=3 * DAY),
        logs.recommendation("neither", ["a"], 3 * DAY, epsilon=0, model_version=1),
        logs.recommendation("uniform", ["a"], 3 * DAY),
    ]
    logs.store(either, lists)
    for older_than in "9d", "1d":
        either.run("archive", "--older-than", older_than)
        impressions = read(either, lambda log: log.served_impressions(RULE, explorable=True))
        assert set(impressions["user_id"]) == {"trials", "uniform"}


def test_files_of_format_1_are_read_beside_new_ones_and_lose_nothing_when_rewritten(butfor):
    old = [with_fields(logs.recommendation(user, ["a"], 5 * DAY), displaced=["b"]) for user in ("stays", "leaves")]
    logs.store(butfor, old)
    archive_in_format_1(butfor)
    logs.store(butfor, [logs.drawn(user, POSSIBLE, [0.8, 0.1], shown=1, ago=3 * DAY) for user in ("stays", "leaves")])
    butfor.run("archive", "--older-than", "1d")
    assert logged_items(butfor)["possible"].to_list() == [None, None, POSSIBLE, POSSIBLE]

    with butfor.serve() as service:
        assert service.http.delete("/v1/users/leaves").status_code == 204
    assert logged_items(butfor)["possible"].to_list() == [None, POSSIBLE]
    rewritten = pl.read_parquet(archives.files(butfor)[0])
    assert rewritten["user_id", "displaced", "possible"].rows() == [("stays", ["b"], None)]
    assert {pq.read_metadata(path).metadata[b"butfor_archive_format"] for path in archives.files(butfor)} == {b"2"}
    assert butfor.sql("SELECT DISTINCT format FROM archive_files") == [(2,)]
    assert archives.archived(butfor, "recommendations").height == 2
