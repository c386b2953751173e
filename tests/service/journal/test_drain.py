import pytest

from butfor.database.database import FAILURES
from butfor.log.writer import LogEntries
from butfor.people.erasure import erase
from butfor.times import now
from butfor_service.journal import spool
from butfor_service.journal.drain import SpoolDrain
from tests.support import logs
from tests.support.servers import eventually


def refuse_user(butfor, user_id):
    """Make the database refuse one user's events. Returns the statement that ends this."""
    if "database_url" in butfor.settings:
        butfor.sql(f"ALTER TABLE events ADD CONSTRAINT refusing CHECK (user_id <> '{user_id}')")
        return "ALTER TABLE events DROP CONSTRAINT refusing"
    refusal = "BEGIN SELECT RAISE(ABORT, 'refusing'); END"
    butfor.sql(f"CREATE TRIGGER refusing BEFORE INSERT ON events WHEN new.user_id = '{user_id}' {refusal}")
    return "DROP TRIGGER refusing"


def stored(butfor):
    return [user_id for (user_id,) in butfor.sql("SELECT user_id FROM events ORDER BY user_id")]


def test_a_row_that_the_database_refuses_is_set_aside_counted_and_tried_again(either):
    mend = refuse_user(either, "refused")
    with either.serve(workers=2) as service:
        service.feedback(*({"user_id": user_id, "type": "click"} for user_id in ("a", "refused", "b")))
        service.feedback({"user_id": "c", "type": "click"})
        service.drained()
        assert stored(either) == ["a", "b", "c"]
        assert (service.metric("set_aside_rows_total"), service.metric("spool_set_aside")) == (1, 1)
        assert "refusing" in service.log
        assert service.metric("fallbacks_total", dependency="database") == 0

    either.sql(mend)
    with either.serve() as service:
        eventually(lambda: service.metric("spool_set_aside") == 0)
    assert stored(either) == ["a", "b", "c", "refused"]


def drain_of(butfor, database, *events):
    spool.prepare(home := butfor.settings["home"])
    waiting, set_aside = spool.Spool(home), spool.Spool(home, spool.SET_ASIDE)
    waiting.add(LogEntries(events=list(events)))
    return SpoolDrain(database, waiting, set_aside), waiting, set_aside


def test_an_erasure_reaches_the_rows_that_were_set_aside(butfor):
    refuse_user(butfor, "refused")
    with butfor.opened() as (_, database):
        drain, _, set_aside = drain_of(butfor, database, logs.event("refused", "click", "i", now()))
        drain.drain()
        drain.retry_set_aside()
        assert set_aside.backlog() == 1
        with database.write() as connection:
            erase(connection, "refused")
        drain.retry_set_aside()
    assert (set_aside.backlog(), stored(butfor)) == (0, [])


def test_text_that_postgres_cannot_hold_costs_only_its_own_row(on_postgres):
    events = [logs.event(user_id, "click", "i", now()) for user_id in ("a", "nul \0", "b")]
    with on_postgres.opened() as (_, database):
        drain, waiting, set_aside = drain_of(on_postgres, database, *events)
        drain.drain()
    assert (waiting.backlog(), set_aside.backlog(), stored(on_postgres)) == (0, 1, ["a", "b"])


def test_a_fault_of_the_database_itself_sets_nothing_aside(either):
    either.sql("ALTER TABLE events RENAME TO elsewhere")
    with either.opened() as (_, database):
        drain, waiting, set_aside = drain_of(either, database, logs.event("u", "click", "i", now()))
        with pytest.raises(FAILURES, match="events"):
            drain.drain()
    assert (waiting.backlog(), set_aside.backlog()) == (1, 0)
