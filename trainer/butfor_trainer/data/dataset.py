"""What training learns from, as arrays, with users and items numbered. Under torchrun, one rank's share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from butfor.arrays import Bools, Floats, Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN, Ids
from butfor.times import DAY, HOUR, NEVER, SECOND
from butfor_trainer import distributed
from butfor_trainer.data.features import Features

# Where an impression came from. The last two are uniform only among a request's `candidates`, or its shortlist.
SOURCES = CONTROL, UNIFORM, WITHIN_CANDIDATES, SHORTLISTED = range(4)
POSITIONS = 101  # 0 stands for unknown


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows of a user and an item. Subclasses add columns, each an array with one value for each row."""

    user: Ints
    item: Ints

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Bools | Ints | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        """From a frame that has a column for each field."""
        return cls(*(frame[column.name].to_numpy() for column in fields(cls)))

    @classmethod
    def joined(cls, *parts: "Pairs") -> Self:
        """The rows of all the parts, with this class's columns."""
        return cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))

    def all_gathered(self) -> Self:
        """The rows of all ranks."""
        return self.joined(*distributed.all_gather(self))

    def keys(self) -> Ints:
        """One number for each pair."""
        return cast(Ints, self.user.astype(np.int64) << 32 | self.item.astype(np.uint32))

    def among(self, others: "Pairs") -> Bools:
        """Whether each row's pair is also one of the others'."""
        return pl.Series(self.keys()).is_in(pl.Series(others.keys()).implode()).to_numpy()

    def distinct(self) -> "Pairs":
        """Each pair once."""
        keys = pl.Series(self.keys()).sort().unique(maintain_order=True).to_numpy()
        return Pairs((keys >> 32).astype(np.int32), keys.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Impressions(Pairs):
    """Items that were shown to users, each with its reward."""

    reward: Bools
    source: Ints
    position: Ints
    foreign: Bools  # chosen by another system, not by butfor or by chance
    propensity: Floats  # NaN where none was logged
    offset: Floats  # how far sampling has raised the log-odds of a reward
    timestamp: Ints  # NEVER where none was logged
    placement: Ints  # a hash of its name
    linked: Ints  # the second from which its id was known to be its user's; 0 for their own id

    @classmethod
    def plain(
        cls,
        user: Ints,
        item: Ints,
        reward: Bools,
        source: ArrayLike,
        offset: ArrayLike = 0,
        timestamp: ArrayLike = NEVER,
        linked: ArrayLike = 0,
    ) -> Self:
        """Rows with no position, propensity or placement."""

        def column(values: ArrayLike, dtype: type) -> Any:
            return np.full(len(user), values, dtype)

        unlogged = column(0, np.int8), column(False, bool), column(np.nan, np.float32)
        further = column(offset, np.float16), column(timestamp, np.int64), column(0, np.uint16)
        return cls(user, item, reward, column(source, np.int8), *unlogged, *further, column(linked, np.uint32))

    @classmethod
    def none(cls) -> Self:
        """No rows."""
        return cls.plain(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, bool), CONTROL)

    @property
    def uniform(self) -> Bools:
        """Which rows chance chose: the sample S_t."""
        uniform: Bools = self.source != CONTROL
        return uniform

    @property
    def representative(self) -> Self:
        """The rows that chance chose among all eligible items, which alone can calibrate a model."""
        return self[self.uniform & (self.source != SHORTLISTED)]

    @property
    def user_then(self) -> Ints:
        """UNKNOWN for a guest who logged in within a day. They were served as a stranger, and most log in to buy, so
        whatever is known of them by it gives the reward away."""
        linked_at = self.linked.astype(np.int64) * SECOND
        return np.where((self.timestamp < linked_at) & (self.timestamp > linked_at - DAY), UNKNOWN, self.user)

    @property
    def context(self) -> Ints:
        """One number for each row's source and position, which the network has an intercept for."""
        return self.source.astype(np.int32) * POSITIONS + self.position


@dataclass(frozen=True, eq=False)
class Events(Pairs):
    """What users did with items. An item comes as often as it was met."""

    timestamp: Ints
    type: Ints  # its place in the dataset's `event_types`
    order: Ints  # a number for the order_id, or 0
    prompted: Bools  # it came through a list that butfor served
    logged_at: Ints  # from when training knew of it
    known_at: Ints  # from when a list could have followed it
    linked: Ints  # as an impression's

    def of_unprompted_people(self) -> Self:
        """Less the people who did only what they were prompted to, so that they cannot even change a random draw."""
        return self[np.isin(self.user, self.user[~self.prompted])]


@dataclass(frozen=True, eq=False)
class Arrivals(Pairs):
    """When each impression and event reached the log, which tells what an earlier version knew of a pair."""

    logged_at: Ints
    uniform: Bools  # it is a uniform impression
    served: Bools  # it is an impression that the service logged, and so was pending for one window


@dataclass(frozen=True, eq=False)
class Dataset:
    """All that a method may learn from. Under torchrun, the ids and features are whole and the rows are one rank's."""

    users: Ids
    items: Ids
    impressions: Impressions
    events: Events  # on any page, less refunds and what they took back
    event_types: Sequence[str] = ()  # in lower case
    rewarding: Collection[int] = ()  # the numbers of those that are rewards
    catalogue: Catalogue = field(default_factory=Catalogue)  # it may lack the last of `items`
    user_features: Features = field(default_factory=Features)
    item_features: Features = field(default_factory=Features)
    # With a goal event as the reward; see goals.py.
    goal_shown: Impressions = field(default_factory=Impressions.none)
    goal_unshown: Impressions = field(default_factory=Impressions.none)

    def without(self, held_out: Pairs) -> Self:
        """Without any trace of these pairs, in any of its `Pairs`: a click on an explored item is also an event."""
        if not len(held_out):
            return self
        parts: dict[str, Any] = {
            each.name: rows for each in fields(self) if isinstance(rows := getattr(self, each.name), Pairs)
        }
        return replace(self, **{name: rows[~rows.among(held_out)] for name, rows in parts.items()})

    def before_showing(self, held_out: Impressions) -> Self:
        """Without these pairs, nor anything else that their users did in the same hour. The rest of a visit gives away
        what it was for, which vectors that were trained before it cannot know.

        A pair's earlier events stay. The vectors that serve have them, as the history does, and a head that saw them in
        the history alone would count them twice."""
        dated = hours_of(held_out[held_out.timestamp != NEVER])
        rows, events = (
            self.impressions[~hours_of(self.impressions).among(dated)],
            self.events[~hours_of(self.events).among(dated)],
        )
        firsts = pl.DataFrame({"key": held_out.keys(), "at": held_out.timestamp}).group_by("key").min()
        shown_at = pl.Series(events.keys()).replace_strict(firsts["key"], firsts["at"], default=None)
        earlier = (shown_at > pl.Series(events.known_at)).fill_null(True).to_numpy()
        return replace(replace(self, impressions=rows).without(held_out), events=events[earlier])

    @property
    def reward_events(self) -> Events:
        """Those of a type that rewards an impression."""
        return self.events[np.isin(self.events.type, list(self.rewarding))]

    @cached_property
    def liked(self) -> Pairs:
        """The distinct pairs with a reward or a reward event."""
        return Pairs.joined(self.impressions[self.impressions.reward], self.reward_events).distinct()

    @cached_property
    def shown_by_others(self) -> Pairs:
        """The distinct pairs that another system chose to show."""
        rows = self.impressions
        return Pairs(rows.user, rows.item)[rows.foreign].distinct()

    def counts_across_ranks(self, rows: Pairs, weights: Bools | None = None) -> tuple[Floats, Floats]:
        """An all-reduce: how many rows each user and each item has, with a last 0 for the unknown id."""
        return (
            distributed.sum_across_ranks(np.bincount(rows.user, weights, len(self.users) + 1)),
            distributed.sum_across_ranks(np.bincount(rows.item, weights, len(self.items) + 1)),
        )

    def noise(self, rows: Pairs) -> float:
        """The largest singular value that unit noise in these cells of a matrix would have."""
        return float(sum(np.sqrt(c.sum() / max((c > 0).sum(), 1)) for c in self.counts_across_ranks(rows)))


def hours_of(rows: Impressions | Events) -> Pairs:
    """Each row's user, with its hour in place of its item."""
    return Pairs(rows.user, (rows.timestamp // HOUR).astype(np.int32))


def count_across_ranks(marks: Bools | Pairs) -> int:
    """An all-reduce: how many rows, or true marks, all ranks have together."""
    return int(distributed.sum_across_ranks(len(marks) if isinstance(marks, Pairs) else marks.sum()))
