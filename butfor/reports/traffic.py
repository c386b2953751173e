"""What has come in lately: events, their faults, and the lists of each placement."""

from datetime import date
from typing import Literal

from butfor.reports.report import Report

Use = Literal["goal", "reward", "refund", "history", "rendered", "link", "nothing"]  # the most that an event counts as


class EventType(Report):
    """The stored events of one type, whatever its case."""

    name: str
    by_day: list[int]
    uses: dict[Use, int]
    priced: int  # those with a positive value

    @property
    def total(self) -> int:
        """Over all the days."""
        return sum(self.by_day)


class UnknownItems(Report):
    """Events that name an item which the catalogue lacks."""

    events: int
    of_events: int  # all that name an item
    items: int
    commonest: dict[str, int]


class EventsReport(Report):
    """The log's last weeks, up to the day of its newest event."""

    first_day: date
    last_day: date
    types: list[EventType]  # the commonest first
    of_other_types: int
    by_feedback: int  # as against those that were imported
    unknown_items: UnknownItems  # in the last week


class PlacementTraffic(Report):
    """One placement's last week. Its clicks are counted on a sample: the shop's latest lists."""

    name: str | None
    lists_by_day: list[int]
    sampled_lists: int = 0  # that showed anything
    clicked_lists: int = 0
    sampled_items: int = 0
    clicked_items: int = 0


class PlacementsReport(Report):
    """Every placement that was asked for, stored or not; the busiest first."""

    first_day: date
    click_events: list[str]
    placements: list[PlacementTraffic]
