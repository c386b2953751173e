"""Stored figures, which one process works out and every worker reads."""

from typing import Any

import orjson
from sqlalchemy import Connection, select

from butfor.storage.rows import insert_rows, to_json
from butfor.storage.schema import reports
from butfor.times import now

POPULAR = "popular"
LIFT = "lift"
DRIFT = "drift"


def store_report(connection: Connection, name: str, body: object) -> None:
    row = {"name": name, "computed_at": now(), "body": to_json(body)}
    replace = "(name) DO UPDATE SET computed_at = excluded.computed_at, body = excluded.body"
    insert_rows(connection, reports, [row], replace)


def report_times(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(select(reports.c.name, reports.c.computed_at)).all())


def read_report(connection: Connection, name: str) -> Any:
    body = connection.scalar(select(reports.c.body).where(reports.c.name == name))
    return None if body is None else orjson.loads(body)
