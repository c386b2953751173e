"""The two values that pass between selection and a ranker: the plan of a list, and the candidates for lists."""

from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.caused.competition import Competition
from butfor.policy.batch_sets import BatchSets
from butfor.policy.boosting import Boosting
from butfor.policy.cap_codes import CapCodes
from butfor.policy.eligibility import EligibleItems
from butfor.policy.objectives import ListOrder
from butfor.policy.query import Query
from butfor.policy.variety import Resemblance
from butfor.settings import UsedObjective

EXTRA_FOR_CAPS = 2  # items to retrieve beyond those needed, as a cap passes over some

RankerName = Literal["model", "goes_with", "baseline", "popular", "recent"]


class ListPlan(NamedTuple):
    """What is settled about one list before any item is retrieved: which places are free, and what may fill them."""

    query: Query
    eligible: EligibleItems  # all the items that the list may hold
    pool: EligibleItems  # those less the pinned ones, which are what a ranker and a random draw choose among
    wanted: int  # how many items of the pool to rank: the query's k less the pins, or in mode `rerank` all of them
    boosting: Boosting | None = None
    caps: CapCodes | None = None  # the query's, if they are to pass over some of the ranked items
    pinned: Sequence[int] = ()  # item indices, which a ranker only scores
    # The places that are not free, counted from 0 and in order. Each has the index of its pinned item, or UNKNOWN where
    # an item of a reranked list keeps its place.
    fixed: Mapping[int, int] = MappingProxyType({})
    callers_order: Sequence[int] = ()  # in mode `rerank`: the pool, in the order in which the caller sent it
    with_trials: bool = False  # whether the ranker should also offer candidates for the trials that the query may get
    trial: ListOrder | None = None  # if this is the plan of a trial: what to order by, in place of the objective

    @property
    def is_capped(self) -> bool:
        """Whether a cap will pass over some of the ranked items."""
        return self.caps is not None

    @property
    def boosts_key(self) -> Hashable:
        """A value that is equal for the lists whose boosts give every item the same factor."""
        return self.boosting.key if self.boosting else None

    @property
    def reach(self) -> int:
        """How many items of the pool a ranker should offer: those wanted, and a few more under a cap."""
        return self.wanted + EXTRA_FOR_CAPS if self.is_capped else self.wanted


def sets_of(plans: Sequence[ListPlan], catalogue: Catalogue) -> BatchSets:
    """Return the sets that these lists choose from, which must differ by no more than their markets."""
    return BatchSets([plan.pool.base for plan in plans], len(catalogue.ids))


class Candidates(NamedTuple):
    """The items that a ranker has retrieved and scored for a batch of lists, before selection puts them in order.

    The lists have the same boosts and caps, and each array has a row for each list. No rule of selection has been
    applied, and a row may still hold items that its plan's pool excludes.

    `merits` order the items, and `scores` are reported to the caller. For a model the two are the same, except under
    `similar_to`, where the merit is likeness, and `goes_with`. A ranker with no model has no scores, and its merits
    only give its order. Both may have more columns than `items`, which mean nothing.
    """

    plans: Sequence[ListPlan]
    ranker: RankerName | None  # None for the holdout, which gets no items
    items: Ints  # item indices, with UNKNOWN for a gap
    merits: Floats  # what to order the items by, before boosts: the higher the better
    # How many of its best candidates each list may look at: those wanted, or under caps all those that no item which
    # retrieval has missed would beat.
    lengths: Sequence[int]
    scores: Floats | None = None  # the objective's value for each item; None where no model ranked
    objective: UsedObjective = "outcome"  # the one that the scores are of
    pin_scores: Floats | None = None  # of the plans' pinned items, in their order; padding may follow
    fillers: Sequence[int] = ()  # for unscored lists: reserves such as popular items, best first, to top up a short one
    resemblance: Resemblance | None = None  # how alike the items are, if the ranker knows
    competition: Competition | None = None  # beside that, where merits fall with the items of their kind above them
    default_variety: float = 0.0  # for a query that names none
    trials: Sequence["Candidates"] = ()  # for the other lists that could be shown in these ones' place
    trial: ListOrder | None = None  # if these are the candidates for such lists: what their merits are of

    @classmethod
    def in_order(
        cls,
        plans: Sequence[ListPlan],
        ranker: RankerName | None,
        items: Sequence[int] = (),
        *,
        fillers: Sequence[int] = (),
    ) -> "Candidates":
        """Return the candidates of a ranker that has no scores, from the lists' items in order of preference."""
        rows = np.array([items] * len(plans), np.int32)
        merits = rank_merits(len(items))[None].repeat(len(plans), axis=0)
        return cls(plans, ranker, rows, merits=merits, lengths=[plan.reach for plan in plans], fillers=fillers)


def rank_merits(count: int) -> Floats:
    """Return the merits −1, −2, … (higher is better) for `count` items that have an order but no scores.

    A boost divides a negative merit by its factor, so a factor of n lifts the nth item level with the first.
    """
    return np.arange(-1, -count - 1, -1)
