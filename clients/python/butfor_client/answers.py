"""What comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from butfor_client.requests import ListRequest


@dataclass(frozen=True)
class Item:
    """One item at one position."""

    item_id: str
    position: int
    score: float | None = None
    propensity: float = 1.0
    explored: bool = False
    attributes: Mapping[str, Any] = field(default_factory=dict)  # with `include`
    # With `explain`:
    reason: Mapping[str, str | None] | None = None
    outcome: float | None = None
    exposure_shift: float | None = None
    organic: float | None = None
    ite: float | None = None


@dataclass(frozen=True)
class Recommendation:
    """An ordered list. In arm `holdout` it is empty: show nothing in its place."""

    items: Sequence[Item]
    recommendation_id: str | None = None
    arm: Literal["model", "baseline", "holdout"] | None = None
    variant: str | None = None
    ranker: str | None = None
    model_version: int | None = None
    objective: str | None = None
    calibrated: bool = False
    eligible: int | None = None
    note: str | None = None

    @property
    def item_ids(self) -> list[str]:
        """In order."""
        return [item.item_id for item in self.items]

    @property
    def is_fallback(self) -> bool:
        """Whether butfor gave no answer, so that this is the caller's own list; `note` then says why."""
        return self.recommendation_id is None

    @classmethod
    def of(cls, answer: Mapping[str, Any]) -> Self:
        """From the service's JSON."""
        items = [Item(**_known(Item, each)) for each in answer["items"]]
        return cls(**_known(cls, {**answer, "items": items}))


def fallbacks(requests: Sequence[ListRequest], why: Exception) -> list[Recommendation]:
    """For each of a page's lists, the candidates that it was to rerank or else its baseline, with no item twice."""
    lists, shown = [], list[str]()
    for request in requests:
        if request.get("mode") == "rerank":
            ids = list(dict.fromkeys(map(str, request.get("candidates") or ())))
        else:
            unwanted = [
                *shown,
                *(request.get("exclude") or ()),
                *(request.get("basket") or ()),
                request.get("similar_to"),
            ]
            passed = {str(id_) for id_ in unwanted if id_ is not None}
            ids = [id_ for id_ in dict.fromkeys(map(str, request.get("baseline") or ())) if id_ not in passed]
            ids = ids[: request.get("k", None if "placement" in request else 10)]  # a placement's own k is unknown here
        lists.append(Recommendation([Item(id_, position) for position, id_ in enumerate(ids, 1)], note=str(why)))
        shown += ids
    return lists


def _known(kind: Any, answer: Mapping[str, Any]) -> dict[str, Any]:
    """A newer service may send more."""
    return {each.name: answer[each.name] for each in fields(kind) if each.name in answer}
