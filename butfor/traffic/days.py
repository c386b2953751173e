"""Counts as a series over days."""

import polars as pl


def by_day(counts: pl.DataFrame, days: range) -> list[int]:
    """The sum of `rows` on each of these, and 0 where no `day` is that."""
    sums = dict(counts.group_by("day").agg(pl.sum("rows")).rows())
    return [sums.get(day, 0) for day in days]
