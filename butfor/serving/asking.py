"""From a request and its person's arm to the policy's answer."""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

from butfor.catalogue.catalogue import Catalogue
from butfor.experiments.assignment import Assignment
from butfor.log.seen import SeenItems
from butfor.policy.arms import Policies
from butfor.policy.grouping import in_groups
from butfor.policy.placement import Placement
from butfor.policy.policy import RecommendedList
from butfor.policy.query import Memo, Query, Request, Shopper
from butfor.settings import Objective

_ITEM_LISTS = "exclude", "basket", "baseline", "seen", "only"


class Asked(NamedTuple):
    """One list that is wanted."""

    request: Request  # as the log keeps it
    placement: Placement
    user: Shopper
    assigned: Assignment
    memo: Memo | None = None


def as_logged(sent: Request, seen: SeenItems, only: SeenItems, catalogue: Catalogue) -> Request:
    """A request with the items that `exclude_seen` found as `seen`, and `only_seen` as `only`. Its items go by their
    own ids, but for the candidates, which may be given back."""
    if seen.items or only.items:
        sent = {**sent, **{name: found.items for name, found in (("seen", seen), ("only", only)) if found.items}}
    if not (seen.is_whole and only.is_whole):
        sent = {**sent, "seen_in_part": True}
    if not len(catalogue.aliases):
        return sent
    meant: dict[str, Any] = {name: catalogue.meant_by(sent[name]) for name in _ITEM_LISTS if name in sent}
    if "similar_to" in sent:
        [meant["similar_to"]] = catalogue.meant_by([sent["similar_to"]])
    return {**sent, **meant}


def ask(
    policies: Policies, asked: Sequence[Asked], at: int, objective: Objective, rng: Random
) -> list[RecommendedList]:
    """Put each to its arm's policy. `objective` is for those that name none."""
    queries, theirs = [], []
    for request, placement, user, (arm, variant, *_), memo in asked:
        query = Query.of(request, user, at, objective, placement, memo)
        # A variant's objective wins over the request's, or it would differ in nothing.
        queries.append(query._replace(objective=variant.objective) if variant and variant.objective else query)
        theirs.append(policies.of(arm, query.ranker, variant.model if variant else None))
    return in_groups(theirs, lambda policy, places: policy.recommend([queries[n] for n in places], rng))
