"""What a policy is asked: who it is for, what they have done, the rules, and how long a list."""

from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypedDict

from butfor.catalogue.attributes import Scalar
from butfor.log.event import HistoryEvent
from butfor.policy.placement import NO_PLACEMENT, Boost, Pin, Placement, parsed
from butfor.settings import Objective
from butfor.times import NEVER

DEFAULT_K = 10
MAX_K = 100  # the longest list
MAX_BASKET = 100
MAX_RERANKED = 1000
DEFAULT_BLEND = 0.5

Request = Mapping[str, Any]  # a request's JSON, as the log keeps it
Memo = dict[Hashable, Any]  # shared by the lists of one page, so that a model works out their user only once
Ordering = Literal["model", "popular", "recent"]  # what arm `model` is asked to rank by
Values = Scalar | list[Scalar]
# What a filter asks of one attribute. All that is given must hold.
Condition = TypedDict(
    "Condition", {"any": Values, "not": Values, "gte": float, "gt": float, "lte": float, "lt": float}, total=False
)


class Shopper(NamedTuple):
    """A user, as far as they are known when they ask."""

    id: str  # as it was sent
    history: Sequence[HistoryEvent] = ()  # oldest first
    attributes: Mapping[str, Any] = MappingProxyType({})
    # All their ids, their own first, each with when it was last erased: what a model learned before is not to be used.
    linked: Sequence[tuple[str, int]] = ()

    @property
    def ids(self) -> Sequence[tuple[str, int]]:
        """`linked`, or if that was not looked up, the id that was sent."""
        return self.linked or [(self.id, NEVER)]


class Rules(NamedTuple):
    """Which items a request may be shown. `eligibility.py` applies them."""

    filter: Mapping[str, Condition] | None = None
    candidates: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    only: Sequence[str] | None = None  # what `only_seen` found
    same: Sequence[str] = ()  # attributes that an item must share with the `anchor`
    anchor: str | None = None
    placement: Placement = NO_PLACEMENT  # whose filter, candidates and exclusions hold too

    @classmethod
    def of(cls, request: Request, placement: Placement = NO_PLACEMENT) -> "Rules":
        """Serving reads a request as it is logged, so that a replay finds the same rules."""
        exclude = [*request.get("exclude", ()), *request.get("seen", ())]  # `seen` is what `exclude_seen` found
        exclude += request.get("basket", ())
        same = ()
        if anchor := request.get("similar_to"):
            exclude.append(anchor)
            same = placement.get("same", request, ())
        only = request.get("only", ()) if placement.get("only_seen", request) else None
        return cls(request.get("filter"), request.get("candidates"), exclude, only, same, anchor, placement)

    @property
    def within_candidates(self) -> bool:
        """Whether someone has listed the items to choose among, so that a draw is no fair sample of the catalogue."""
        return self.candidates is not None or self.only is not None or "candidates" in self.placement.fields


NO_RULES = Rules()


class Query(NamedTuple):
    """One request for a list, with all that a policy needs to answer it."""

    user: Shopper
    at: int  # when it is asked
    k: int = DEFAULT_K
    objective: Objective = "outcome"
    rules: Rules = NO_RULES
    similar_to: str | None = None
    baseline: Sequence[str] | None = None  # the old recommender's list
    explain: bool = False
    basket: Sequence[str] = ()
    explore: bool = True
    ranker: Ordering = "model"
    pins: Sequence[Pin] = ()  # those that hold at the time, as do the boosts
    boosts: tuple[Boost, ...] = ()
    max_per: Mapping[str, int] | None = None
    reranks: bool = False  # the whole of `baseline`, which is then the request's candidates
    blend: float = DEFAULT_BLEND
    include: Sequence[str] = ()
    memo: Memo | None = None

    @property
    def history(self) -> Sequence[HistoryEvent]:
        """The user's, then the basket as one more step."""
        if not self.basket:
            return self.user.history
        at = max(self.at, self.user.history[-1].timestamp + 1) if self.user.history else self.at
        held = (HistoryEvent(at, "basket", item_id, received_at=at) for item_id in sorted(set(self.basket)))
        return [*self.user.history, *held]

    @property
    def reach(self) -> int:
        """How many items to rank. A cap passes over some."""
        return self.k + 2 if self.max_per else self.k

    @classmethod
    def of(
        cls,
        request: Request,
        user: Shopper,
        at: int,
        objective: Objective = "outcome",
        placement: Placement = NO_PLACEMENT,
        memo: Memo | None = None,
    ) -> "Query":
        """From a request that is being served or replayed. `objective` is for one that names none."""
        fields = {**placement.defaults, **parsed(request)}
        reranks = fields.get("mode") == "rerank"
        return cls(
            user,
            at,
            fields.get("k", DEFAULT_K),
            fields.get("objective", objective),
            Rules.of(request, placement),
            request.get("similar_to"),
            list(dict.fromkeys(request["candidates"])) if reranks else request.get("baseline"),
            request.get("explain", False),
            request.get("basket", ()),
            fields.get("explore", not reranks),
            fields.get("ranker", "model"),
            [pin for pin in fields.get("pins", ()) if pin.start <= at < pin.end],
            tuple([boost for boost in fields.get("boosts", ()) if boost.start <= at < boost.end]),
            fields.get("max_per"),
            reranks,
            fields.get("blend", DEFAULT_BLEND),
            fields.get("include", ()),
            memo,
        )
