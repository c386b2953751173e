"""What a call asks for, checked against its placements. A single list is a page of one."""

from collections.abc import Sequence
from typing import NamedTuple

from butfor.placements import Placements
from butfor.policy.placement import NO_PLACEMENT, Placement
from butfor.policy.query import MAX_RERANKED, Request
from butfor_service.recommendations.schemas import PageRequest, RecommendationRequest, Visit
from butfor_service.web.problems import FieldError
from butfor_service.web.public import PublicRules

_WITH_PUBLIC_KEY = {
    *("user_id", "anonymous_id", "context", "placement"),
    *("k", "basket", "similar_to", "exclude", "candidates", "baseline"),
}


class Page(NamedTuple):
    """One visit's lists."""

    visit: Visit
    lists: Sequence[tuple[Request, Placement]]  # each as a request of its own
    is_public: bool = False  # it came with the public key

    @property
    def unproven(self) -> bool:
        """Whether it has no token either, so that all that is proven is the cookie."""
        return self.is_public and not self.visit.user_id

    @classmethod
    def of(
        cls, body: RecommendationRequest | PageRequest, placements: Placements, public: PublicRules | None
    ) -> "Page":
        """`public` holds for a call with the public key."""
        if public:
            public.check_sender(body)
            if body.test:
                raise FieldError(403, "test", "the public key cannot send this field")
        if isinstance(body, RecommendationRequest):
            sent = [("", body.sent())]
        else:
            visit = body.model_dump(exclude_unset=True, exclude_none=True, exclude={"lists"})
            sent = [(f"lists[{n}].", visit | each.sent()) for n, each in enumerate(body.lists)]
        lists = [(request, _placement(request, path, placements, bool(public))) for path, request in sent]
        return cls(body, lists, bool(public))


def _placement(request: Request, path: str, placements: Placements, public: bool) -> Placement:
    placement = placements.get(request.get("placement", ""), NO_PLACEMENT)
    if public and placement is NO_PLACEMENT:
        raise FieldError(403, path + "placement", "with the public key, this must name a stored placement")
    if public and (others := request.keys() - _WITH_PUBLIC_KEY):
        raise FieldError(403, path + min(others), "the public key cannot send this field: store it in the placement")
    if placement.get("mode", request) == "rerank":
        if "candidates" not in request:
            raise FieldError(422, path + "candidates", "mode rerank needs the items to reorder")
        if len(request["candidates"]) > MAX_RERANKED:
            raise FieldError(422, path + "candidates", f"mode rerank takes at most {MAX_RERANKED} items")
    return placement
