"""Archiving loses and doubles nothing, whatever stops it or goes on beside it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import polars as pl
import pytest
from sqlalchemy import Engine
from sqlalchemy import event as hooks

from butfor.log.archive import moving
from butfor.log.archive.store import ArchiveStore
from butfor.people.erasure import erase
from butfor.times import DAY, now, rfc3339
from tests.support import archives, logs
from tests.support.butfor import Butfor
from tests.support.experiments import START
from tests.support.servers import eventually


class Killed(BaseException):
    pass


def assert_files_hold_what_the_list_says(butfor):
    paths = butfor.sql("SELECT path, row_count, published FROM archive_files")
    found = {str(each.relative_to(butfor.settings["home"] / "archive")): each for each in archives.files(butfor)}
    assert {(path, pl.read_parquet(file).height, True) for path, file in found.items()} == set(paths)


def test_it_can_be_stopped_at_any_step(either, monkeypatch):
    """Each run gets one step further than the last, and so the runs stop at every kind of step."""
    before, write = archives.exports(archives.fill(either)), ArchiveStore.write
    for allowed in count():
        steps = count()

        def step(*_, steps=steps, allowed=allowed):
            if next(steps) == allowed:
                raise Killed

        monkeypatch.setattr(ArchiveStore, "write", lambda *each, step=step: (step(), write(*each), step()))
        hooks.listen(Engine, "commit", step)
        try:
            either.run("archive", "--older-than", "1d")
            break
        except Killed:
            pass
        finally:
            hooks.remove(Engine, "commit", step)
        assert archives.exports(either) == before
    assert allowed > 8
    assert archives.exports(either) == before
    assert_files_hold_what_the_list_says(either)


def test_a_real_kill_beside_serving(on_postgres):
    before = archives.fill(on_postgres).export("events").height
    command = [sys.executable, "-m", "butfor_cli", "archive", "--older-than", "1d"]
    with on_postgres.serve() as service, subprocess.Popen(command, env=on_postgres.environment()) as archiving:
        sent = []

        def has_begun():
            sent.extend(logs.clicks("late", 1, timestamp=rfc3339(START + len(sent))))
            service.feedback(sent[-1])
            assert service.items()
            return archives.files(on_postgres)

        eventually(has_begun)
        os.kill(archiving.pid, signal.SIGKILL)
        eventually(lambda: on_postgres.call("archive", "--older-than", "1d").status == 0)
        service.drained()
    on_postgres.run("archive", "--older-than", "1d")  # a file that was listed and never written is dropped only now
    assert on_postgres.export("events").height == before + len(sent)
    assert_files_hold_what_the_list_says(on_postgres)


def meanwhile(monkeypatch, table, act):
    """Once, after a file of this table has been written and before it counts. `act` gets the file's rows."""
    write, acts = ArchiveStore.write, [act]

    def write_and_act(store, path, rows):
        write(store, path, rows)
        if acts and path.startswith(table):
            acts.pop()(rows)

    monkeypatch.setattr(ArchiveStore, "write", write_and_act)


@pytest.mark.parametrize("table", ["recommendations", "events", "imported_impressions"])
def test_whoever_is_erased_meanwhile_stays_erased(either, monkeypatch, table):
    before, erased = archives.fill(either).export("impressions"), []

    def erase_one(rows):
        with either.opened() as (_, database), database.write() as connection:
            erased.extend(erase(connection, rows["user_id"][0])[1])

    meanwhile(monkeypatch, table, erase_one)
    either.run("archive", "--older-than", "1d")
    assert either.export("impressions").equals(before.filter(~pl.col("user_id").is_in(erased)))
    for each in "recommendations", "events", "imported_impressions":
        assert not archives.archived(either, each)["user_id"].is_in(erased).any()
    assert_files_hold_what_the_list_says(either)


def test_a_recommendation_that_comes_meanwhile_or_again_counts_once(either, monkeypatch):
    before, late = archives.fill(either).export("impressions").height, []

    def drain_a_spool(rows):
        late.append(logs.recommendation("late", ["i1"], timestamp=rows["timestamp"].dt.epoch()[0]))
        logs.store(either, late)

    meanwhile(monkeypatch, "recommendations", drain_a_spool)
    for _ in range(2):
        either.run("archive", "--older-than", "1d")
        logs.store(either, late)
        assert either.export("impressions").height == before + 1
    assert archives.archived(either, "recommendations").height == 401


def test_late_events_reward_archived_lists_and_an_archived_id_cannot_come_again(either):
    shown = logs.recommendation("u", ["i1", "i2"], 9 * DAY)
    first, late = (
        logs.event("u", "click", item_id, shown["timestamp"], recommendation_id=shown["recommendation_id"])
        for item_id in ("i1", "i2")
    )
    logs.store(either, [shown], [first, seen := logs.event("u", "rendered", None, shown["timestamp"])])
    for _ in range(2):
        either.run("archive", "--older-than", "1d")
        logs.store(either, events=[first | {"timestamp": now()}, seen, late])
        assert either.load("events", f"event_id,user_id,item_id\n{first['event_id']},u,i3\n")["imported"] == 0
        assert either.export("impressions")["reward"].to_list() == [1, 1]
        assert either.export("events").height == 3
    assert archives.archived(either, "events").height == 3


@pytest.mark.parametrize("when", ["before", "meanwhile"])
def test_feedback_outranks_an_imported_copy_that_is_archived(either, monkeypatch, when):
    either.load("events", "event_id,user_id,item_id,timestamp\ne,u,imported,2020-01-01\n")

    def send(_=None):
        logs.store(either, events=[logs.event("u", "click", "sent", START, event_id="e")])

    if when == "meanwhile":
        meanwhile(monkeypatch, "events", send)
    either.run("archive", "--older-than", "1d")
    send()
    assert either.export("events")["item_id"].to_list() == ["sent"]
    either.run("imports", "undo", 1)
    either.run("archive", "--older-than", "1d")
    send()
    assert archives.archived(either, "events")["item_id"].to_list() == ["sent"]
    assert either.export("events")["item_id"].to_list() == ["sent"]


def test_a_file_that_a_killed_run_left_is_not_forgotten_under_a_wrong_url(butfor, monkeypatch):
    def kill(_):
        raise Killed

    logs.store(butfor, events=[logs.event("u", "click", "i", START)])
    meanwhile(monkeypatch, "events", kill)
    with pytest.raises(Killed):
        butfor.run("archive", "--older-than", "1d")
    Butfor(butfor.folder, archive_url=butfor.folder / "elsewhere").run("archive", "--older-than", "99d")
    butfor.run("archive", "--older-than", "1d")
    assert_files_hold_what_the_list_says(butfor)


def test_an_erasure_waits_for_the_rows_that_are_moving_and_does_not_deadlock(on_postgres, monkeypatch):
    first, last = (logs.event("u", "click", "i", START + n) for n in range(2))
    logs.store(on_postgres, events=[first, last])
    delete = moving._delete
    with on_postgres.opened() as (_, database), ThreadPoolExecutor(1) as other:
        erasures = []

        def erase_them():
            with database.write() as connection:
                erase(connection, "u")

        def delete_the_last_first(connection, source, rows):
            done = delete(connection, source, rows[1:])
            erasures.append(other.submit(erase_them))
            eventually(lambda: on_postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            return done + delete(connection, source, rows[:1])

        monkeypatch.setattr(moving, "_delete", delete_the_last_first)
        assert on_postgres.json("archive", "--older-than", "1d")["events"] == 2
        erasures.pop().result()
    assert on_postgres.export("events").is_empty()
