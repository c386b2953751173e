"""What a policy is asked: who it is for, what they have done, the rules, and how long a list."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypedDict

from butfor.catalogue.attributes import Scalar
from butfor.log.event import Event
from butfor.settings import Objective
from butfor.times import NEVER

DEFAULT_K = 10
MAX_K = 100  # the longest list
MAX_BASKET = 100

Request = Mapping[str, Any]  # a request's JSON, as the log keeps it
Values = Scalar | list[Scalar]
# What a filter asks of one attribute. All that is given must hold.
Condition = TypedDict(
    "Condition", {"any": Values, "not": Values, "gte": float, "gt": float, "lte": float, "lt": float}, total=False
)


class User(NamedTuple):
    """A user, as far as they are known when they ask."""

    id: str  # as it was sent
    history: Sequence[Event] = ()  # oldest first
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

    @classmethod
    def of(cls, request: Request) -> "Rules":
        """Serving reads a request as it is logged, so that a replay finds the same rules."""
        exclude = [*request.get("exclude", ()), *request.get("seen", ())]  # `seen` is what `exclude_seen` found
        exclude += request.get("basket", ())
        if "similar_to" in request:
            exclude.append(request["similar_to"])
        candidates = request.get("candidates")
        if "only_seen" in request:  # `only` is what it found
            only = request.get("only", ())
            candidates = only if candidates is None else list(set(candidates).intersection(only))
        return cls(request.get("filter"), candidates, exclude)


NO_RULES = Rules()


class Query(NamedTuple):
    """One request for a list, with all that a policy needs to answer it."""

    user: User
    at: int  # when it is asked
    k: int = DEFAULT_K
    objective: Objective = "outcome"
    rules: Rules = NO_RULES
    similar_to: str | None = None
    baseline: Sequence[str] | None = None  # the old recommender's list
    explain: bool = False
    basket: Sequence[str] = ()
    explore: bool = True

    @property
    def history(self) -> Sequence[Event]:
        """The user's, then the basket as one more step."""
        if not self.basket:
            return self.user.history
        at = max(self.at, self.user.history[-1].timestamp + 1) if self.user.history else self.at
        held = (Event(at, "basket", item_id, received_at=at) for item_id in sorted(set(self.basket)))
        return [*self.user.history, *held]

    @classmethod
    def of(cls, request: Request, user: User, at: int, objective: Objective = "outcome") -> "Query":
        """From a request that is being served or replayed. `objective` is for one that names none."""
        return cls(
            user,
            at,
            request.get("k", DEFAULT_K),
            request.get("objective", objective),
            Rules.of(request),
            request.get("similar_to"),
            request.get("baseline"),
            request.get("explain", False),
            request.get("basket", ()),
            request.get("explore", True),
        )
