"""What a policy needs of whoever orders its lists."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from butfor.model.model import Model
from butfor.policy.eligibility import Eligible
from butfor.policy.query import Query
from butfor.settings import Objective

RankerName = Literal["model", "baseline", "popular", "recent"]
Scores = Sequence[float | None]  # one for each item; None where no model ranked
Explanation = Mapping[str, Sequence[Any]]  # one value for each item, by the name of the field that `explain` adds
ReasonKind = Literal["seen_before", "goes_with", "follows", "alike", "trending", "taste"]


class Reason(TypedDict):
    """Why an item is in a list, with the item of the history that led to it, if one did."""

    kind: ReasonKind
    item_id: str | None


class Ranking(NamedTuple):
    """One query's list before exploration."""

    ranker: RankerName | None
    items: Sequence[int]  # indices, best first, and all eligible; at most k, unless a cap is yet to thin them
    scores: Scores
    objective: Objective = "outcome"  # the one that the scores are of
    of_pins: Scores = ()  # the scores of the pinned items, if it has any


class Ranker:
    """Orders the eligible items. This one, the holdout's, gives empty lists; the others override what they can do."""

    model: Model | None = None

    def rank(self, queries: Sequence[Query], eligible: Sequence[Eligible]) -> list[Ranking]:
        """Each query's list."""
        return [Ranking(None, (), ()) for _ in queries]

    def score(self, queries: Sequence[Query], lists: Sequence[Sequence[int]]) -> list[Scores]:
        """The scores of any items, such as those that exploration has brought in. No list is empty."""
        return [[None] * len(items) for items in lists]

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """What the `explain` field adds to these items."""
        return dict.fromkeys(("outcome", "exposure_shift", "reason"), [None] * len(items))
