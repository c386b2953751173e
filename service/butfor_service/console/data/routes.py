"""Routes that show the data, and undo an import."""

import asyncio
from functools import partial

from fastapi import APIRouter, Request, Response

from butfor.database.database import FAILURES, Database, describe
from butfor.errors import UnavailableError
from butfor.imports.listing import find_import, list_imports
from butfor.reports.stored import EVENTS
from butfor.settings import Settings
from butfor_service.console.data.wiring import wiring
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.forms import Posted
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.reading import if_up
from butfor_service.console.shell.rendering import page, redirect
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import author
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)

SHOWN_IMPORTS = 50
UNDO_SECONDS = 10  # that the person waits; a large import is undone after that


@router.get("/dashboard/data")
async def data(request: Request) -> Response:
    """Only the imports are read from the database."""
    reports, imports = part(request, Watcher).reports, await if_up(request, list_imports)
    return page(
        request,
        "data/data.html",
        checks=wiring(reports, part(request, Settings)),
        events=reports.get(EVENTS),
        counted_at=reports.times.get(EVENTS.name),
        imports=imports and imports[::-1][:SHOWN_IMPORTS],
        older=len(imports or ()) - SHOWN_IMPORTS,
        latest_snapshot=max((each.id for each in imports or () if each.kind == "items"), default=None),
    )


@router.post("/dashboard/change/undo-import")
async def undo_import(request: Request, form: Posted, id: int) -> Response:
    """As `butfor imports undo`."""
    frame, database = Frame(request), part(request, GuardedDatabase)
    found = await database.admin_read(partial(find_import, import_id=id))
    effect = (
        "The catalogue becomes what it would be without this file."
        if found.kind == "items"
        else f"Its {found.rows:,} {found.kind} are deleted, with any items that only it named. Experiments' results "
        "change at once, and models forget it when they are next trained."
    )
    effects = [effect, "To have it back, you will need the file."]
    question = Question(f"Undo the import of {found.file}?", effects, "Undo it", frame.url("data"), is_final=True)
    if asking := question.unless_confirmed(request, form):
        return asking
    undoing = database.in_background(partial(_undo, database.database, id, author(request)))
    await asyncio.wait([undoing], timeout=UNDO_SECONDS)
    if not undoing.done():
        return redirect(frame.url("data", done="undoing"))
    undoing.result()
    return redirect(frame.url("data", done="undone"))


def _undo(database: Database, import_id: int, by: str) -> None:
    from butfor.imports.undoing import undo  # Polars is loaded only in a worker that is asked

    try:
        undo(database, import_id, by)
    except FAILURES as error:
        raise UnavailableError(f"the database failed: {describe(error)}") from None
