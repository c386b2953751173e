"""Turning counts into a series with one number for each day."""

import polars as pl


def sum_by_day(counts: pl.DataFrame, days: range) -> list[int]:
    """Return the sum of the column `rows` for each of the days, with 0 for a day that the column `day` lacks.

    Days are numbered from 1970.
    """
    sums = dict(counts.group_by("day").agg(pl.sum("rows")).rows())
    return [sums.get(day, 0) for day in days]
