"""The interface of a ranker, which retrieves and scores the candidates for a policy's lists."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from butfor.model.model import Model
from butfor.policy.candidates import Candidates, ListPlan
from butfor.policy.query import Query

Scores = Sequence[float | None]  # one for each item; None where no model ranked
Explanation = Mapping[str, Sequence[Any]]  # one value for each item, by the name of the field that `explain` adds
ReasonKind = Literal["seen_before", "goes_with", "follows", "alike", "trending", "taste"]


class Reason(TypedDict):
    """Why an item is in a list, with the item of the user's history that led to it, if one did."""

    kind: ReasonKind
    item_id: str | None


class ItemsToScore(NamedTuple):
    """The indices of some items, and the query for whose user they are to be scored."""

    query: Query
    items: Sequence[int]


class Ranker:
    """A source of candidates for lists. This base class serves the holdout arm, whose lists are empty.

    `model_ranker.py` and `baseline_ranker.py` override what they can do.
    """

    model: Model | None = None

    def batch_key(self, plan: ListPlan) -> Hashable:
        """Return a value that is equal for the lists whose candidates can be found together. Here each is alone."""
        return object()

    def find_candidates(self, plans: Sequence[ListPlan]) -> Candidates:
        """Retrieve and score the candidates for lists that have one `batch_key`. The holdout's ranker gives none."""
        return Candidates.in_order(plans, None)

    def score(self, batch: Sequence[ItemsToScore]) -> list[Scores]:
        """Return the scores of any given items, such as those that exploration has brought into lists.

        Each member of the batch must have at least one item. A ranker with no model gives None for each item.
        """
        return [[None] * len(items) for _, items in batch]

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """Return the fields that `explain` adds to an answer, each with a value for every item. Here all are None."""
        return dict.fromkeys(("outcome", "exposure_shift", "reason"), [None] * len(items))
