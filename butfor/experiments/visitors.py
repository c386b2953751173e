"""How many people come to the shop, and how many of them convert: what a plan rests on."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from butfor.log.cohorts import read_cohort_as_if, read_end_of_sales, read_sales
from butfor.log.reader import LogReader
from butfor.reports.experiments import Visitors
from butfor.times import DAY

SAMPLE_DAYS = 28
POINTS = 200  # that are kept of the curve of arrivals


def read_visitors(log: LogReader, goal_events: Sequence[str], horizon: int) -> Visitors:
    """From the log's last weeks."""
    cohort, end = read_cohort_as_if(log, SAMPLE_DAYS * DAY, goal_events, horizon)
    sales = read_sales(log, goal_events, end - SAMPLE_DAYS * DAY - horizon).with_columns(attributed=False)
    people = cohort.outcomes(sales, horizon)
    closed = people.filter(pl.col("enrolled_at") + horizon <= end)
    conversion = float(closed["conversion"].sum()) / max(closed.height, 1)
    came_at = (people if end == log.until else closed)["enrolled_at"].to_numpy()
    counts = sorted({round(each) for each in np.geomspace(1, len(came_at), POINTS)}) if len(came_at) else []
    return Visitors(
        horizon=horizon,
        conversion=conversion or None,
        buyers_per_day=None if conversion else _buyers_per_day(log, goal_events),
        arrivals=[(count, (came_at[count - 1] - came_at[0]) / DAY) for count in counts],
    )


def _buyers_per_day(log: LogReader, goal_events: Sequence[str]) -> float | None:
    last = read_end_of_sales(log, goal_events)
    sales = read_sales(log, goal_events, since := last - SAMPLE_DAYS * DAY)
    sales = log.as_people(sales.filter(pl.col("timestamp").is_between(since, last), pl.col("value").fill_null(0) >= 0))
    days = (last - int(sales["timestamp"].to_numpy().min(initial=last))) / DAY
    return sales["user_id"].n_unique() / days if days >= 1 else None
