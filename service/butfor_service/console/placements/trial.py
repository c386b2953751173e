"""Trying rules that are not saved yet."""

from fastapi import Request
from pydantic import BaseModel

from butfor.policy.placement import Fields, Placement
from butfor.policy.query import MAX_RERANKED
from butfor.reports.stored import EVENTS
from butfor_service.console.lookup.previews import Preview, preview, stranger
from butfor_service.console.placements.idle import idle_rules
from butfor_service.console.shell.typed_lists import names
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part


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
    events = part(request, Watcher).reports.get(EVENTS)
    on_page = [*names(trial.basket), *filter(None, [trial.similar_to])]
    return shown._replace(notes=[*shown.notes, *idle_rules(fields, shown, on_page, events)])
