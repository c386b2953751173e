import polars as pl
from sqlalchemy import select

from butfor.database import frames
from butfor.log.tables import events
from tests.support import logs

TEXTS = ["\ufeffa", "x^", 'say "hi", twice', "two\nlines", "ends\r", "\\.", "NULL", " 007 ", "100%", "t", ""]


def test_rows_read_in_bulk_are_the_same_whatever_their_text(either, monkeypatch):
    monkeypatch.setattr(frames, "_CHUNK_BYTES", 1)
    rows = [logs.event(text, "t", text, n, value=n / 3, beside_items=n % 2 == 0) for n, text in enumerate(TEXTS)]
    logs.store(either, events=[*rows, logs.event("nulls", "t", None, 99)])
    query = select(*events.c["user_id", "item_id", "value", "beside_items"]).order_by(events.c.timestamp)
    with either.opened() as (_, database), database.read() as connection:
        for each in query, query.where(events.c.user_id.in_(["100%", "x^"])), query.where(events.c.value < -1):
            bulk = pl.concat(frames.read_in_bulk(connection, each, {}))
            assert bulk.equals(pl.concat(frames.read_frames(connection, each)))
