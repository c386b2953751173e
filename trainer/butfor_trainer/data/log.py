"""The log as arrays, with users and items numbered."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from butfor.arrays import Bools, Floats, Ints
from butfor.ids import Ids
from butfor_trainer import team
from butfor_trainer.data.features import Features

# Where an impression came from. A POOLED one is uniform only within a request's `candidates`.
CONTROL, UNIFORM, POOLED = range(3)
POSITIONS = 101  # 0 stands for unknown


@dataclass(frozen=True, eq=False)
class Pairs:
    user: Ints
    item: Ints

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Bools | Ints | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def joined(cls, *parts: "Pairs") -> Self:
        return cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))

    def gathered(self) -> Self:
        """The whole team's rows."""
        return self.joined(*team.gather(self))

    def keys(self) -> Ints:
        return cast(Ints, self.user.astype(np.int64) << 32 | self.item.astype(np.uint32))

    def among(self, others: "Pairs") -> Bools:
        return pl.Series(self.keys()).is_in(pl.Series(others.keys()).implode()).to_numpy()

    def distinct(self) -> "Pairs":
        keys = pl.Series(self.keys()).sort().unique(maintain_order=True).to_numpy()
        return Pairs((keys >> 32).astype(np.int32), keys.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Impressions(Pairs):
    reward: Bools
    source: Ints
    position: Ints
    foreign: Bools  # chosen by another system, not by butfor or by chance
    propensity: Floats  # NaN where none was logged
    offset: Floats  # how far sampling has raised the log-odds of a reward

    @classmethod
    def plain(cls, user: Ints, item: Ints, reward: Bools, source: ArrayLike, offset: ArrayLike = 0) -> Self:
        """With no position and no propensity."""

        def column(values: ArrayLike, dtype: type) -> Any:
            return np.full(len(user), values, dtype)

        unlogged = column(0, np.int8), column(False, bool), column(np.nan, np.float32)
        return cls(user, item, reward, column(source, np.int8), *unlogged, column(offset, np.float16))

    @classmethod
    def none(cls) -> Self:
        return cls.plain(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, bool), CONTROL)

    @property
    def uniform(self) -> Bools:
        uniform: Bools = self.source != CONTROL
        return uniform

    @property
    def context(self) -> Ints:
        return self.source.astype(np.int32) * POSITIONS + self.position


@dataclass(frozen=True, eq=False)
class Log:
    users: Ids
    items: Ids
    impressions: Impressions
    events: Pairs  # of the reward types, on any page
    user_features: Features = field(default_factory=Features)
    item_features: Features = field(default_factory=Features)
    # With a goal event as the reward; see goals.py.
    shown: Impressions = field(default_factory=Impressions.none)
    unshown: Impressions = field(default_factory=Impressions.none)

    def without(self, held_out: Pairs) -> Self:
        """Without any trace of these pairs: a click on an explored item is also an event."""
        if not len(held_out):
            return self
        parts = {name: getattr(self, name) for name in ("impressions", "events", "shown", "unshown")}
        return replace(self, **{name: rows[~rows.among(held_out)] for name, rows in parts.items()})

    @cached_property
    def liked(self) -> Pairs:
        return Pairs.joined(self.impressions[self.impressions.reward], self.events).distinct()

    @cached_property
    def shown_by_others(self) -> Pairs:
        rows = self.impressions
        return Pairs(rows.user, rows.item)[rows.foreign].distinct()

    def counts(self, rows: Pairs, weights: Bools | None = None) -> tuple[Floats, Floats]:
        """By user and by item, over the whole team, each with a last 0 for the unknown id."""
        return (
            team.total(np.bincount(rows.user, weights, len(self.users) + 1)),
            team.total(np.bincount(rows.item, weights, len(self.items) + 1)),
        )

    def noise(self, rows: Pairs) -> float:
        """The largest singular value that unit noise in these cells of a matrix would have."""
        return float(sum(np.sqrt(c.sum() / max((c > 0).sum(), 1)) for c in self.counts(rows)))


def count(marks: Bools | Pairs) -> int:
    """Over the whole team."""
    return int(team.total(len(marks) if isinstance(marks, Pairs) else marks.sum()))
