"""The two ways in which the CausE paper splits ratings into training, validation and test rows (its section 4.1.4)."""

import numpy as np
import polars as pl
from scipy.optimize import brentq

from butfor.arrays import Floats
from butfor.errors import ButforError

MOVED_SHARE = 0.3  # of the rows, which the skewed split moves to the uniform sample
MAX_MOVE_CHANCE = 0.9
MIN_ROWS = 10


def split(rows: pl.DataFrame, protocol: str, seed: int) -> dict[str, pl.DataFrame]:
    """Split impressions at random into the parts `train`, `valid` and `test`, by the protocol `skew` or `regular`.

    `regular` divides each user's rows 70/10/20. `skew` draws the test rows so that all items are about equally common
    among them. Rows with no reward are dropped, and ButforError is raised if fewer than MIN_ROWS are left.
    """
    rows = rows.drop_nulls("reward")
    if rows.height < MIN_ROWS:
        raise ButforError(f"a split takes at least {MIN_ROWS} rows, and there are {rows.height}")
    rows = rows.with_columns(pl.col("source").fill_null("control"))
    assign_parts = _assign_skewed if protocol == "skew" else _assign_regular
    rows = assign_parts(rows, np.random.default_rng(seed))
    columns = ("user_id", "item_id", "reward", "source")
    return {name: rows.filter(part=name).select(columns) for name in ("train", "valid", "test")}


def _assign_regular(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Add the column `part`, by which each user's rows go 70/10/20, rounded at random."""
    rows = rows.with_columns(draw=rng.random(rows.height), rounding=rng.random(rows.height))
    quantile = ((pl.col("draw").rank("ordinal") - pl.first("rounding")) / pl.len()).over("user_id")
    part = pl.when(quantile < 0.7).then(pl.lit("train")).when(quantile < 0.8).then(pl.lit("valid"))
    return rows.with_columns(part=part.otherwise(pl.lit("test")))


def _assign_skewed(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Add the column `part`, after moving 30% of the rows to a sample in which every item is about equally common.

    A third of the moved rows are the uniform training sample, and the rest the test. The other rows go six to one to
    the control training sample and the validation.
    """
    popularity = rows.select(pl.len().over("item_id")).to_series().to_numpy()
    moved = rng.random(rows.height) < move_chances(popularity)
    for_training = rng.random(rows.height) < np.where(moved, 1 / 3, 6 / 7)
    part = np.select([for_training, moved], ["train", "test"], default="valid")
    return rows.with_columns(part=part, source=np.where(moved, "uniform", "control"))


def move_chances(popularity: Floats) -> Floats:
    """Return each row's chance of moving to the uniform sample, given how many rows its item has.

    The chances are in inverse proportion to that popularity, and their mean is MOVED_SHARE. They are capped, so that
    rare items keep some rows in the control sample.
    """

    def chances(scale: float) -> Floats:
        return np.minimum(scale / popularity, MAX_MOVE_CHANCE)

    return chances(brentq(lambda scale: chances(scale).mean() - MOVED_SHARE, 0, popularity.max()))
