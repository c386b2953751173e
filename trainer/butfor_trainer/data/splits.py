"""The paper's two ways to split ratings (its section 4.1.4)."""

import numpy as np
import polars as pl
from scipy.optimize import brentq

from butfor.arrays import Floats
from butfor.errors import ButforError

MOVED_SHARE = 0.3
MOVE_CAP = 0.9
FEWEST_ROWS = 10


def split(rows: pl.DataFrame, protocol: str, seed: int) -> dict[str, pl.DataFrame]:
    """The parts `train`, `valid` and `test`, by the protocol `skew` or `regular`."""
    rows = rows.drop_nulls("reward")
    if rows.height < FEWEST_ROWS:
        raise ButforError(f"a split takes at least {FEWEST_ROWS} rows, and there are {rows.height}")
    rows = rows.with_columns(pl.col("source").fill_null("control"))
    rows = (_skewed if protocol == "skew" else _regular)(rows, np.random.default_rng(seed))
    kept = "user_id", "item_id", "reward", "source"
    return {name: rows.filter(part=name).select(kept) for name in ("train", "valid", "test")}


def _regular(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Each user's rows go 70/10/20, rounded at random."""
    rows = rows.with_columns(lot=rng.random(rows.height), start=rng.random(rows.height))
    share = ((pl.col("lot").rank("ordinal") - pl.first("start")) / pl.len()).over("user_id")
    part = pl.when(share < 0.7).then(pl.lit("train")).when(share < 0.8).then(pl.lit("valid"))
    return rows.with_columns(part=part.otherwise(pl.lit("test")))


def _skewed(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """30% of the rows are drawn so that every item is about equally common among them. A third of
    those is S_t and the rest the test; the others go six to one to S_c and the validation."""
    popularity = rows.select(pl.len().over("item_id")).to_series().to_numpy()
    moved, lots = rng.random(rows.height) < move_chances(popularity), rng.random(rows.height)
    part = np.select([lots < np.where(moved, 1 / 3, 6 / 7), moved], ["train", "test"], "valid")
    return rows.with_columns(part=part, source=np.where(moved, "uniform", "control"))


def move_chances(popularity: Floats) -> Floats:
    """In inverse proportion to the item's popularity, and capped so that rare items stay in S_c."""

    def chances(scale: float) -> Floats:
        return np.minimum(scale / popularity, MOVE_CAP)

    return chances(brentq(lambda scale: chances(scale).mean() - MOVED_SHARE, 0, popularity.max()))
