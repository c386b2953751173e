"""Which events come in, and what butfor can make of them."""

import polars as pl

from butfor.catalogue.changes import CHUNK, ever_listed
from butfor.log.counts import count_events_by_day, count_named_items, newest_event
from butfor.log.reader import LogReader
from butfor.reports.traffic import EventsReport, EventType, UnknownItems
from butfor.settings import Settings
from butfor.times import DAY, date_of
from butfor.traffic.days import by_day

DAYS = 30
UNKNOWN_ITEM_DAYS = 7
MOST_TYPES = 20
MOST_UNKNOWN_ITEMS = 10


def read_events_report(log: LogReader, settings: Settings) -> EventsReport:
    """Of the days up to the newest event, which in an imported log may be long ago."""
    last = (newest_event(log) or log.until) // DAY
    days = range(last + 1 - DAYS, last + 1)
    counts = count_events_by_day(log, days.start * DAY).with_columns(pl.col("type").str.to_lowercase())
    counts = counts.with_columns(use=_use(settings))
    totals = counts.group_by("type").agg(pl.sum("rows")).sort("rows", "type", descending=[True, False])
    return EventsReport(
        first_day=date_of(days.start * DAY),
        last_day=date_of(last * DAY),
        types=[_of_type(name, counts.filter(type=name), days) for name in totals["type"][:MOST_TYPES]],
        of_other_types=totals["rows"][MOST_TYPES:].sum(),
        by_feedback=counts.filter(~pl.col("imported"))["rows"].sum(),
        unknown_items=_unknown_items(log, days[-UNKNOWN_ITEM_DAYS] * DAY),
    )


def _use(settings: Settings) -> pl.Expr:
    def is_of(*types: str) -> pl.Expr:
        return pl.col("type").is_in([each.lower() for each in types])

    conditions = {
        "refund": pl.col("sign") < 0,
        "goal": is_of(*settings.goal_events),
        "rendered": is_of("rendered"),
        "reward": is_of(*settings.reward_events) & pl.col("names_item"),
        "history": pl.col("names_item"),
        "link": pl.col("links"),
    }
    return pl.coalesce(*(pl.when(holds).then(pl.lit(use)) for use, holds in conditions.items()), pl.lit("nothing"))


def _of_type(name: str, counts: pl.DataFrame, days: range) -> EventType:
    uses = counts.group_by("use").agg(pl.sum("rows")).sort("rows", "use", descending=True)
    return EventType(
        name=name, by_day=by_day(counts, days), uses=dict(uses.rows()), priced=counts.filter(sign=1)["rows"].sum()
    )


def _unknown_items(log: LogReader, since: int) -> UnknownItems:
    named = count_named_items(log, since)
    known = [id_ for some in named.iter_slices(CHUNK) for id_ in ever_listed(log.connection, some["item_id"].to_list())]
    unknown = named.filter(~pl.col("item_id").is_in(known)).sort("rows", "item_id", descending=[True, False])
    return UnknownItems(
        events=unknown["rows"].sum(),
        of_events=named["rows"].sum(),
        items=unknown.height,
        commonest=dict(unknown.head(MOST_UNKNOWN_ITEMS).rows()),
    )
