"""Routes that show a person, part one of their ids from them, and erase them."""

from functools import partial

from fastapi import APIRouter, Request, Response

from butfor.errors import InvalidError, NotFoundError
from butfor.ids import UNKNOWN
from butfor.log.links import ids_of_person
from butfor.policy.placement import NO_PLACEMENT
from butfor_service.console.lookup.cards import read_cards
from butfor_service.console.lookup.previews import preview
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.forms import Posted
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.reading import if_up
from butfor_service.console.shell.rendering import page, redirect
from butfor_service.people import routes as api
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.records.stored import find_user
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)


@router.get("/dashboard/lookup")
async def lookup(request: Request) -> Response:
    """The two forms."""
    return page(request, "lookup/lookup.html")


async def person(request: Request, user_id: str, placement: str | None = None) -> Response:
    """What is stored of them, and the list that they would get now at this placement."""
    watcher = part(request, Watcher)
    try:
        # With the database down nobody can be called unknown.
        stored, is_stored = await if_up(request, partial(find_user, sent_id=user_id)), True
    except NotFoundError:
        stored, is_stored = None, False
    if not (is_stored or _is_modelled(watcher, user_id)):
        if user_id.strip() not in (user_id, ""):  # as when it is pasted
            return await person(request, user_id.strip(), placement)
        return page(request, "lookup/lookup.html", 404, user_id=user_id)

    controls = watcher.controls
    plain = [name for name, each in controls.placements.items() if each.fields.get("mode") != "rerank"]
    tested = [name for each in controls.assigner.running for name in each.placements if name not in controls.placements]
    asked = RecommendationRequest(user_id=user_id, placement=placement)
    if placement in controls.placements and placement not in plain:
        raise InvalidError(f"“{placement}” reorders a list that the shop sends: try one in the placement's own preview")
    return page(
        request,
        "lookup/person.html",
        user_id=user_id,
        stored=stored,
        is_stored=is_stored,
        cards=await read_cards(request, (event.item_id for event in stored.events) if stored else ()),
        preview=await preview(request, asked, controls.placements),
        placement=placement,
        elsewhere=[each for each in controls.assigner.running if not each.covers(placement)],
        placements=sorted({*plain, *tested}),
        explores=controls.placements.get(placement or "", NO_PLACEMENT).get("explore", {}, True),
    )


def _is_modelled(watcher: Watcher, user_id: str) -> bool:
    """Imported impressions have no index by user, but a model has learned who is in them."""
    model, erased_at = watcher.policies.model, watcher.controls.tombstones.erased_at(user_id)
    return model is not None and model.person_rows([[(user_id, erased_at)]]) != [UNKNOWN]


@router.post("/dashboard/change/erase")
async def erase(request: Request, form: Posted, user_id: Name) -> Response:
    """As `DELETE /v1/users/{id}`."""
    frame, ids = Frame(request), await part(request, GuardedDatabase).admin_read(partial(ids_of_person, id_=user_id))
    effects = [
        "Their events, lists, attributes, links and places in experiments are deleted for good, and importing an old "
        "file does not bring them back. Their past sales leave every result.",
        "That holds for each of their ids:",
    ]
    cancel, about = frame.url(user_id=user_id), str(len(ids))
    question = Question(f"Erase {user_id}?", effects, "Erase for good", cancel, ids, is_final=True, about=about)
    if asking := question.unless_confirmed(request, form):
        return asking
    erased = await api.erase_user(user_id, request)
    return redirect(frame.url("lookup", done="erased" if erased.status_code == 204 else "erasing"))


@router.post("/dashboard/change/unlink")
async def unlink(request: Request, form: Posted, anonymous_id: Name, user_id: Name) -> Response:
    """As `DELETE /v1/links/{anonymous_id}`."""
    frame = Frame(request)
    effects = ["They count as two people, for the past too, until the shop sends the two ids together again."]
    question = Question(f"Part {anonymous_id} from {user_id}?", effects, "Undo the link", frame.url(user_id=user_id))
    if asking := question.unless_confirmed(request, form):
        return asking
    await api.delete_link(anonymous_id, request)
    return redirect(frame.url("lookup", done="unlinked"))
