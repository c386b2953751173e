"""Routes that list the changes, pause and resume."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from butfor.database.audit import read_audit
from butfor.errors import UnavailableError
from butfor_service.admin import switches
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.forms import Posted
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.reading import if_up
from butfor_service.console.shell.rendering import page, redirect

router = APIRouter(include_in_schema=False)

ON_A_PAGE = 100


@router.get("/dashboard/changes")
async def changes(request: Request, before: Annotated[int | None, Query(ge=1, lt=2**31)] = None) -> Response:
    """Newest first."""
    entries = await if_up(request, partial(read_audit, most=ON_A_PAGE + 1, before=before))
    has_older = len(entries or ()) > ON_A_PAGE
    return page(request, "changes/changes.html", entries=entries and entries[:ON_A_PAGE], has_older=has_older)


@router.post("/dashboard/change/pause")
async def pause(request: Request, form: Posted, back: str = "") -> Response:
    """As `POST /v1/pause`."""
    frame = Frame(request)
    if not frame.database_up:
        raise UnavailableError(
            "a pause reaches the workers through the database, which is not answering. Lists are still being served. "
            "If they must stop now, have the shop stop asking for them, and show its own"
        )
    effects = [
        "Within two seconds everyone gets the old recommender's list, or best sellers where the shop sends none.",
        "Lists and events are still logged. A running experiment goes on, and its result will say that it was paused.",
    ]
    if asking := Question("Pause butfor?", effects, "Pause", frame.url_back(back)).unless_confirmed(request, form):
        return asking
    await switches.pause(request)
    return redirect(frame.url_back(back, done="paused"))


@router.post("/dashboard/change/resume")
async def resume(request: Request, form: Posted, back: str = "") -> Response:
    """As `POST /v1/resume`."""
    frame, effects = Frame(request), ["Within two seconds everyone gets the lists that they had before the pause."]
    if asking := Question("Resume?", effects, "Resume", frame.url_back(back)).unless_confirmed(request, form):
        return asking
    await switches.resume(request)
    return redirect(frame.url_back(back, done="resumed"))
