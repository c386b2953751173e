"""The route that finds an item by its id or its title, and shows it."""

from functools import partial

from fastapi import APIRouter, Request, Response

from butfor_service.console.lookup.cards import Card, read_cards, with_title
from butfor_service.console.lookup.previews import preview, stranger
from butfor_service.console.shell.reading import if_up
from butfor_service.console.shell.rendering import page
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.records.stored import find_item
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)

MOST_FOUND = 24
COMPANIONS = 6


@router.get("/dashboard/item")
async def item(request: Request, q: Name) -> Response:
    """The item that has this id or alias; or else those whose title has these words."""
    watcher = part(request, Watcher)
    catalogue = watcher.policies.catalogue
    q = q if catalogue.knows([q])[0] else q.strip() or q  # as when it is pasted
    if not catalogue.knows([q])[0]:
        ids, matches = with_title(catalogue, q, MOST_FOUND)
        found = list((await read_cards(request, ids)).values())
        return page(request, "lookup/lookup.html", 200 if found else 404, q=q, found=found, matches=matches)

    [item_id] = catalogue.meant_by([q])
    stored = await if_up(request, partial(find_item, sent_id=item_id))
    pinned_at = [
        name
        for name, placement in watcher.controls.placements.items()
        if item_id in catalogue.meant_by([pin["item_id"] for pin in placement.fields.get("pins", ())])
    ]
    asked = RecommendationRequest(user_id=stranger(), basket=[item_id], k=COMPANIONS)
    return page(
        request,
        "lookup/item.html",
        q=q,
        card=Card.of(item_id, stored.attributes, stored.value) if stored else Card(item_id, item_id),
        stored=stored,
        pinned_at=pinned_at,
        preview=await preview(request, asked, {}, "model"),
    )
