"""A list as it would be served now, with the reason for each item."""

import uuid
from typing import NamedTuple

from fastapi import Request

from butfor.experiments.assignment import Assignment
from butfor.ids import UNKNOWN
from butfor.placements import Placements
from butfor.policy.policy import RecommendedList
from butfor.policy.ranker import Reason
from butfor.serving.notes import notes
from butfor.settings import Arm
from butfor_service.console.lookup.cards import Card, read_cards
from butfor_service.recommendations.pages import Page
from butfor_service.recommendations.recommender import Recommender
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.web.parts import part

MOST_SHOWN = 100  # of a reranked list
_REASONS = {
    "seen_before": "In their own history",
    "goes_with": "Often goes with {}",
    "follows": "Often comes after {}",
    "alike": "Is like {}",
    "taste": "Suits their taste",
    "trending": "Popular with everyone",
}


class Tile(NamedTuple):
    """One item of the list."""

    card: Card
    reason: str
    rule: str | None  # what a placement has done to it


class Preview(NamedTuple):
    """The list, and how it came about."""

    tiles: list[Tile]
    assigned: Assignment
    recommendation: RecommendedList
    notes: list[str]


def stranger() -> str:
    """An id of which nothing is known."""
    return f"preview {uuid.uuid4()}"


async def preview(
    request: Request, asked: RecommendationRequest, placements: Placements, arm: Arm | None = None
) -> Preview:
    """With nothing explored or logged. It is in the person's real arm, unless another is given."""
    sent = RecommendationRequest.model_validate(asked.sent() | {"explain": True, "explore": False})
    made = await part(request, Recommender).preview(Page.of(sent, placements, None), arm)
    found = made.recommendation
    ids, reasons = found.item_ids[:MOST_SHOWN], (found.explanation or {}).get("reason", ())[:MOST_SHOWN]
    cards = await read_cards(request, [*ids, *(each["item_id"] for each in reasons if each)])
    tiles = [
        Tile(cards[id_], _in_words(found, place, reason, cards), _rule(found, place))
        for place, (id_, reason) in enumerate(zip(ids, reasons, strict=True))
    ]
    return Preview(tiles, made.asked.assigned, found, list(notes(made.asked, found)))


def _in_words(found: RecommendedList, place: int, reason: Reason | None, cards: dict[str, Card]) -> str:
    if place in found.arrangement.fixed:
        return "Unknown or not eligible, so it keeps its place" if _is_kept(found, place) else "Pinned to this position"
    if reason is None:
        return "In the order that the shop sent"
    return _REASONS[reason["kind"]].format(cards[reason["item_id"]].title if reason["item_id"] else "their items")


def _rule(found: RecommendedList, place: int) -> str | None:
    if place in found.arrangement.fixed:
        return None if _is_kept(found, place) else "pinned"
    boosting = found.arrangement.pool.boosting
    factor = boosting.factors[found.slate.items[place]] if boosting else 1
    return "boosted" if factor > 1 else "buried" if factor < 1 else None


def _is_kept(found: RecommendedList, place: int) -> bool:
    return found.slate.items[place] == UNKNOWN
