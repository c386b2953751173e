"""Stored reports, which one process works out and every worker reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from butfor.database.rows import insert_rows
from butfor.database.schema import reports
from butfor.reports.backtest import BacktestReport
from butfor.reports.drift import DriftReport
from butfor.reports.experiments import Visitors
from butfor.reports.lift import PastResult, TimedLift
from butfor.reports.traffic import EventsReport, PlacementsReport
from butfor.times import now

T = TypeVar("T")


class StoredReport(Generic[T]):
    """A name under which the database keeps the latest copy of a report."""

    def __init__(self, name: str, kind: type[T]) -> None:
        self.name, self._json = name, TypeAdapter(kind)

    def write(self, connection: Connection, report: T) -> None:
        """Replace the stored copy."""
        body = self._json.dump_json(report, exclude_unset=True).decode()
        replacing = "(name) DO UPDATE SET computed_at = excluded.computed_at, body = excluded.body"
        insert_rows(connection, reports, [{"name": self.name, "computed_at": now(), "body": body}], replacing)

    def read(self, connection: Connection) -> T:
        """The stored copy, which must exist."""
        return self._json.validate_json(
            connection.execute(select(reports.c.body).filter_by(name=self.name)).scalar_one()
        )


POPULAR = StoredReport("popular", list[str])  # item ids, the most rewarded first
LIFT = StoredReport("lift", TimedLift)
DRIFT = StoredReport("drift", DriftReport)
BACKTEST = StoredReport("backtest", BacktestReport)
PAST_LIFTS = StoredReport("past_lifts", dict[str, PastResult])  # by experiment
VISITORS = StoredReport("visitors", Visitors)
EVENTS = StoredReport("events", EventsReport)
PLACEMENTS = StoredReport("placements", PlacementsReport)
# By every worker:
FOLLOWED: tuple[StoredReport[Any], ...] = POPULAR, LIFT, DRIFT, BACKTEST, PAST_LIFTS, VISITORS, EVENTS, PLACEMENTS


def report_times(connection: Connection) -> dict[str, int]:
    """When each stored report was worked out, by name."""
    return dict(connection.execute(select(reports.c.name, reports.c.computed_at)).all())


@dataclass(frozen=True)
class StoredReports:
    """A worker's copies of the stored reports."""

    times: Mapping[str, int] = field(default_factory=dict)
    _copies: Mapping[str, Any] = field(default_factory=dict)

    def get(self, stored: StoredReport[T]) -> T | None:
        """None if it has never been worked out."""
        return self._copies.get(stored.name)

    def updated(self, connection: Connection) -> Self:
        """With those read again that have changed."""
        times = report_times(connection)
        changed = (each for each in FOLLOWED if each.name in times and times[each.name] != self.times.get(each.name))
        return type(self)(times, {**self._copies, **{each.name: each.read(connection) for each in changed}})
