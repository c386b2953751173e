from sqlalchemy import event

from butfor.reports.stored import POPULAR
from butfor.times import DAY, HOUR, MINUTE, now
from butfor.traffic.popularity import PopularityCounter
from tests.support import logs


def popular(database):
    with database.read() as connection:
        return POPULAR.read(connection)


def count_steps(database):
    """A list that grows with the instructions that SQLite runs."""
    steps = []
    event.listen(
        database.engine, "checkout", lambda sqlite, *_: sqlite.set_progress_handler(lambda: steps.append(1), 100)
    )
    return steps


def test_a_refresh_reads_only_the_newest_events(butfor):
    logs.store(butfor, events=[logs.event("u", "click", f"i{n % 100}", now() - DAY) for n in range(20_000)])
    with butfor.opened() as (settings, database):
        steps, popularity = count_steps(database), PopularityCounter(database, settings)
        popularity.refresh()
        first = len(steps)
        logs.store(butfor, events=[logs.event("u", "click", "i77", now() - MINUTE)])
        popularity.refresh()
        assert len(steps) - first < first / 100
        assert popular(database)[:2] == ["i77", "i0"]


def test_each_event_counts_once_as_it_settles_and_an_import_counts_at_once(either, monkeypatch):
    started = now()
    old = [logs.event("u", "click", "old", started - DAY) for _ in range(3)]
    logs.store(either, events=[*old, *(logs.event("u", "click", "new", started) for _ in range(2))])
    monkeypatch.setattr("butfor.traffic.popularity.RECOUNT_INTERVAL_PER_REWARD", HOUR)
    with either.opened() as (settings, database):
        popularity = PopularityCounter(database, settings)
        for minutes in 1, 5, 11, 12, 30:
            monkeypatch.setattr("butfor.traffic.popularity.now", lambda minutes=minutes: started + minutes * MINUTE)
            popularity.refresh()
            assert popular(database) == ["old", "new"]

        either.load("events", "user_id,item_id,timestamp\n" + "u,imported,2020-01-01\n" * 4)
        popularity.refresh()
        assert popular(database) == ["imported", "old", "new"]
        either.run("imports", "undo", 1)
        popularity.refresh()
        assert popular(database) == ["old", "new"]


def test_a_very_late_event_counts_from_the_next_full_recount(butfor, monkeypatch):
    logs.store(butfor, events=[logs.event("u", "click", "a", now() - DAY)])
    with butfor.opened() as (settings, database):
        (popularity := PopularityCounter(database, settings)).refresh()
        logs.store(butfor, events=[logs.event("u", "click", "b", now() - DAY) for _ in range(2)])
        monkeypatch.setattr("butfor.traffic.popularity.now", lambda: now() + HOUR)
        popularity.refresh()
        assert popular(database) == ["b", "a"]
