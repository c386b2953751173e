"""What any release stored opens whole today."""

import json
import subprocess
import tarfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from butfor.reports.stored import DRIFT, LIFT
from tests.releases.record import observed
from tests.support.consoles import words
from tests.support.logs import clicks
from tests.support.servers import program

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.gz"))


def test_there_is_a_release_to_open():
    assert len(ARCHIVES) >= 2


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_its_database_model_and_spool(butfor, request, archive):
    with tarfile.open(archive) as files:
        files.extractall(butfor.folder, filter="data")
    if (dump := butfor.folder / "dump.sql").exists():
        url = butfor.settings["database_url"] = request.getfixturevalue("postgres").new_database()
        psql = [
            program("psql", "apt-get install postgresql"),
            "--quiet",
            "--set",
            "ON_ERROR_STOP=1",
            "--file",
            dump,
            url,
        ]
        subprocess.run(psql, check=True, capture_output=True)
        butfor.run("migrate")
    for name, content in observed(butfor).items():
        if name == "links.csv" and archive.name < "0.3":
            continue
        recorded = pl.read_csv(butfor.folder / name, infer_schema_length=None)
        assert_frame_equal(
            pl.read_csv(content.encode(), infer_schema_length=None).select(recorded.columns), recorded, abs_tol=1e-5
        )
    assert sum(arm["users"] for arm in butfor.json("lift", "e")["arms"].values()) > 10
    with butfor.serve() as service:
        assert service.recommend(objective="incremental")["objective"] == "incremental"
        service.drained()
        assert "running" in words(service.http.get("/dashboard/experiments")) or archive.name < "0.3"
        assert ("Erased a person" in words(service.http.get("/dashboard/changes"))) == (archive.name >= "0.8")
    assert butfor.sql("SELECT event_id FROM events WHERE event_id LIKE 'spooled%'") == [("spooled u1",)]
    if archive.name >= "0.3":
        assert butfor.export("links")["anonymous_id"].to_list() == ["cookie", "spooled"]
        recorded = json.loads((butfor.folder / "experiments.json").read_text())
        for today, then in zip(butfor.json("experiment", "list"), recorded, strict=True):
            assert today.items() >= then.items()
    if archive.name >= "0.4":  # the webhook's line repeats the file's, which names the item by an alias
        assert butfor.export("events").filter(order_id="o1")["item_id"].to_list() == ["small"]
    if archive.name >= "0.5":
        assert butfor.run("placements", "show") == (butfor.folder / "placements.toml").read_text()
        again = butfor.csv("recommend", "--placement", "email", "--log", "june", "--users", butfor.file("user_id\nu1"))
        assert again["item_id"][0] == "i2"  # where it was pinned then

    before = butfor.export("impressions")
    assert butfor.json("archive", "--older-than", "1s")["recommendations"] or archive.name >= "0.7"
    assert_frame_equal(butfor.export("impressions"), before)


def test_stored_reports_and_a_concluded_result_are_read_as_they_were_written(butfor):
    stored = json.loads((Path(__file__).parent / "0.1.0-reports.json").read_text())
    butfor.run("experiment", "start", "e")
    butfor.sql("UPDATE experiments SET stopped_at = 1, result = :result", result=json.dumps(stored["result"]))
    assert butfor.json("lift").items() >= stored["result"].items()
    for report in LIFT, DRIFT:
        butfor.sql(
            "INSERT INTO reports VALUES (:name, 1, :body)", name=report.name, body=json.dumps(stored[report.name])
        )
        with butfor.opened() as (_, database), database.read() as connection:
            assert report.read(connection).document() == stored[report.name]


def test_the_first_releases_model_follows_only_rewards_that_were_sent_since_its_training(butfor):
    with tarfile.open(Path(__file__).parent / "0.1.0-sqlite.tar.gz") as files:
        files.extractall(butfor.folder, filter="data")
    butfor.load("events", "user_id,item_id,type\nnew,i1,click\n")
    with butfor.serve(epsilon=0) as service:

        def scores(user_id):
            return [item["score"] for item in service.recommend(user_id)["items"]]

        service.feedback(*clicks("new", 2, type="view"), *clicks("new", 3, timestamp="2020-01-01T00:00:00Z"))
        assert scores("new") == scores("stranger")
        service.feedback(*clicks("new", 4), *clicks("flooded", 4), *clicks("flooded", *[5] * 600, type="view"))
        assert scores("new") == scores("flooded") != scores("stranger")
