"""Routes that list placements, preview one as it is edited, save it and delete it."""

from collections.abc import Sequence

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from butfor.errors import ButforError
from butfor.placements import read_placements
from butfor.policy.placement import NO_PLACEMENT
from butfor.reports.stored import PLACEMENTS
from butfor.settings import Settings
from butfor_service.console.placements import rules
from butfor_service.console.placements.draft import PlacementDraft
from butfor_service.console.placements.trial import Trial, try_rules
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.forms import Form, Posted, faults_of
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.rendering import page, redirect
from butfor_service.placements import routes as api
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)

MOST_SUGGESTED = 200  # attributes
_LABELS = rules.LABELS | {"user_id": "Person", "similar_to": "Item on the page", "basket": "Items in the cart"}


@router.get("/dashboard/placements")
async def placements(request: Request) -> Response:
    """The stored ones, and any others that the shop asks for."""
    watcher = part(request, Watcher)
    stored, report = watcher.controls.placements, watcher.reports.get(PLACEMENTS)
    traffic = {each.name: each for each in report.placements} if report else {}
    return page(
        request,
        "placements/list.html",
        names=list(dict.fromkeys([*traffic, *stored])),
        stored=stored,
        traffic=traffic,
        report=report,
        counted_at=watcher.reports.times.get(PLACEMENTS.name),
        rules=rules,
    )


@router.get("/dashboard/placement")
async def edit(request: Request, name: Name) -> Response:
    """The form for a stored placement, or for a new one."""
    stored = part(request, Watcher).controls.placements.get(name, NO_PLACEMENT)
    return await _editor(request, name, PlacementDraft.of(stored.fields), Form({"revision": str(stored.revision)}))


@router.post("/dashboard/placement")
async def try_out(request: Request, form: Posted, name: Name) -> Response:
    """The form as it was typed, and its list. Nothing is stored."""
    return await _editor(request, name, form.as_draft(PlacementDraft), form)


async def _editor(
    request: Request, name: str, draft: PlacementDraft, form: Form, refusals: Sequence[str] = ()
) -> Response:
    watcher, trial, shown, faults, is_changed = part(request, Watcher), form.as_draft(Trial), None, [], False
    stored, report = watcher.controls.placements.get(name), watcher.reports.get(PLACEMENTS)
    try:
        fields = draft.placement(stored.fields if stored else {}).written()
        is_changed = stored is not None and fields != stored.fields
        shown = await try_rules(request, name, fields, trial)
    except (ValidationError, ButforError) as error:
        faults = faults_of(error, _LABELS)
    return page(
        request,
        "placements/editor.html",
        422 if refusals else 200,
        name=name,
        stored=stored,
        draft=draft,
        trial=trial,
        form=form,
        preview=shown,
        faults=faults,
        refusals=refusals,
        is_changed=is_changed,
        is_served="model" in watcher.controls.assigner.arms_served(name, part(request, Settings).default_arm),
        traffic=next((each for each in report.placements if each.name == name), None) if report else None,
        attributes=sorted({"value", *watcher.policies.catalogue.attributes})[:MOST_SUGGESTED],
        rules=rules,
    )


@router.post("/dashboard/change/save-placement")
async def save(request: Request, form: Posted, name: Name) -> Response:
    """As `PUT /v1/placements/{name}`. The confirmation compares it with what is stored at that moment."""
    frame, draft = Frame(request), form.as_draft(PlacementDraft)
    try:
        stored = (await part(request, GuardedDatabase).admin_read(read_placements)).get(name, NO_PLACEMENT)
        wanted = draft.placement(stored.fields)
        points = rules.differences(stored.fields if stored.revision else None, wanted.written())
        is_same = stored.revision and wanted.written() == stored.fields
        effects = ["Nothing has changed." if is_same else "The shop's lists follow these rules within two seconds."]
        if form.get("revision") != str(stored.revision):
            effects.append("Somebody else has changed it since you opened it. Saving takes their changes back.")
        cancel, about = frame.url("placement", name=name), str(stored.revision)
        question = Question(f"Save “{name}”?", effects, "Save", cancel, points, back_to_form=True, about=about)
        if asking := question.unless_confirmed(request, form):
            return asking
        await api.put_placement(name, wanted, request)
    except (ValidationError, ButforError) as error:
        return await _editor(request, name, draft, form, faults_of(error, _LABELS))
    return redirect(frame.url("placement", name=name, done="saved"))


@router.post("/dashboard/change/delete-placement")
async def delete(request: Request, form: Posted, name: Name) -> Response:
    """As `DELETE /v1/placements/{name}`."""
    frame = Frame(request)
    effects = ["The shop's server then gets lists with no rules there, and a widget that calls from a page is refused."]
    question = Question(f"Delete “{name}”?", effects, "Delete", frame.url("placement", name=name), is_final=True)
    if asking := question.unless_confirmed(request, form):
        return asking
    await api.delete_placement(name, request)
    return redirect(frame.url("placements", done="deleted"))
