"""Trying rules that are not saved yet."""

from collections.abc import Iterator, Sequence

from fastapi import Request
from pydantic import BaseModel

from butfor.policy.placement import Fields, Placement
from butfor.policy.query import MAX_RERANKED
from butfor_service.console.lookup.previews import Preview, preview, stranger
from butfor_service.console.shell.typed_lists import names
from butfor_service.recommendations.schemas import RecommendationRequest

MOST_UNKNOWN = 10


class Trial(BaseModel):
    """For whom, and on which page, the preview is made."""

    user_id: str = ""
    similar_to: str = ""
    basket: str = ""
    to_reorder: str = ""


async def try_rules(request: Request, name: str, fields: Fields, trial: Trial) -> Preview | None:
    """In arm `model`, the only one that obeys every rule. None if it reorders, and has been given nothing to."""
    asked = {"user_id": trial.user_id or stranger(), "placement": name, "basket": names(trial.basket) or None}
    asked["similar_to"] = trial.similar_to or None
    if fields.get("mode") == "rerank":
        if not (candidates := names(trial.to_reorder)[:MAX_RERANKED]):
            return None
        asked["candidates"] = candidates
    shown = await preview(request, RecommendationRequest.model_validate(asked), {name: Placement(fields)}, "model")
    named = [
        *names(trial.basket),
        *filter(None, [trial.similar_to]),
        *(pin["item_id"] for pin in fields.get("pins", ())),
    ]
    named += *fields.get("exclude", ()), *fields.get("candidates", ())
    return shown._replace(notes=[*shown.notes, *_about_items(shown, named)])


def _about_items(shown: Preview, named: Sequence[str]) -> Iterator[str]:
    """What would else fail in silence."""
    catalogue, query = shown.recommendation.policy.catalogue, shown.recommendation.query
    if unknown := [id_ for id_, is_known in zip(named, catalogue.knows(named), strict=True) if not is_known]:
        yield f"the catalogue has no item {', '.join(unknown[:MOST_UNKNOWN])}"
    standing = catalogue.meant_by([tile.card.item_id for tile in shown.tiles if tile.rule == "pinned"])
    for pin in query.pins:
        if pin.item_id not in unknown and catalogue.meant_by([pin.item_id])[0] not in standing:
            yield f"{pin.item_id} is pinned but not shown: it is unavailable, fails a rule, or is past the list's end"
