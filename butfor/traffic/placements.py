"""How much each placement is asked for, and clicked."""

from dataclasses import replace

import polars as pl

from butfor.log.counts import count_lists_by_day
from butfor.log.event import is_of
from butfor.log.reader import LogReader
from butfor.reports.traffic import PlacementsReport, PlacementTraffic
from butfor.settings import LONGEST_WINDOW, RewardRule, Settings
from butfor.times import DAY, date_of
from butfor.traffic.days import by_day

DAYS = 7
SAMPLED_LISTS = 100_000
MOST_PLACEMENTS = 200  # a caller may send any name


def read_placements_report(log: LogReader, settings: Settings) -> PlacementsReport:
    """Of today and the days before. A click is a reward that is no goal, if there is such a type."""
    today = log.until // DAY
    days = range(today + 1 - DAYS, today + 1)
    types = tuple(each for each in settings.reward_events if not is_of(each, settings.goal_events))
    rule = replace(settings.reward_rule, events=types or settings.reward_events)
    counts = count_lists_by_day(log, days.start * DAY)
    clicks = _clicks(log, rule, max(log.start_of_latest(SAMPLED_LISTS), days.start * DAY))
    busiest = counts.group_by("placement").agg(pl.sum("rows")).sort("rows", "placement", descending=[True, False])
    placements = [
        PlacementTraffic(
            name=name,
            lists_by_day=by_day(counts.filter(pl.col("placement").eq_missing(name)), days),
            **clicks.get(name, {}),
        )
        for name in busiest["placement"][:MOST_PLACEMENTS]
    ]
    return PlacementsReport(first_day=date_of(days.start * DAY), click_events=list(rule.events), placements=placements)


def _clicks(log: LogReader, rule: RewardRule, since: int) -> dict[str | None, dict[str, int]]:
    """By placement. Lists whose window is open count with their clicks so far, so that a new widget has a rate."""
    list_id, clicked = pl.col("recommendation_id"), pl.col("reward") == 1
    sums = (
        shown.group_by("placement").agg(
            sampled_lists=list_id.n_unique(),
            clicked_lists=list_id.filter(clicked).n_unique(),
            sampled_items=pl.len(),
            clicked_items=clicked.sum(),
        )
        for shown in replace(log, until=log.until + 2 * LONGEST_WINDOW).served_impressions(rule, since)
    )
    return {row.pop("placement"): row for row in pl.concat(sums).group_by("placement").sum().to_dicts()}
