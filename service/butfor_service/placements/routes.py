"""The routes that store, show and delete placements."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from butfor.database.state import read_state
from butfor.placements import change_placements, read_placements, require_placement
from butfor.policy.placement import Fields
from butfor_service.placements.schemas import StoredPlacement, StoredPlacements
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.lanes import ADMIN_READ, ADMIN_WRITE
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import author
from butfor_service.web.fields import Name
from butfor_service.web.parts import part
from butfor_service.web.paths import ANY_TEXT
from butfor_service.web.problems import USUAL_ERRORS, documented_errors
from butfor_service.web.responses import json_response

router = APIRouter(tags=["placements"], responses=USUAL_ERRORS)

_BY_NAME = f"/v1/placements/{{name:{ANY_TEXT}}}"


@router.get("/v1/placements", operation_id="list_placements", response_model=StoredPlacements)
async def list_placements(request: Request) -> Response:
    """Return the rules of every stored placement, by name."""
    stored = await part(request, GuardedDatabase).run(ADMIN_READ, read_placements)
    return json_response({"placements": {name: placement.fields for name, placement in stored.items()}})


@router.get(_BY_NAME, operation_id="get_placement", response_model=StoredPlacement, responses=documented_errors(404))
async def get_placement(name: Name, request: Request) -> Response:
    """Return one stored placement's rules, in the form that `PUT` takes."""
    stored = await part(request, GuardedDatabase).run(ADMIN_READ, read_placements)
    return json_response(require_placement(stored, name).fields)


@router.put(_BY_NAME, operation_id="put_placement", response_model=StoredPlacement, responses=documented_errors(413))
async def put_placement(name: Name, body: StoredPlacement, request: Request) -> Response:
    """Store a placement, in place of any of that name. Every worker obeys it within two seconds."""
    fields = body.written()
    await _change(request, name, fields)
    return json_response(fields)


@router.delete(_BY_NAME, operation_id="delete_placement", status_code=204, responses=documented_errors(404))
async def delete_placement(name: Name, request: Request) -> None:
    """Delete a stored placement.

    Its name is then only logged, like any other, and the public key can no longer ask for it.
    """
    await _change(request, name, None)


async def _change(request: Request, name: str, fields: Fields | None) -> None:
    """Store a placement's fields, or delete it if they are None, and wait for this worker to take the change up."""

    def write(connection: Connection) -> int:
        if fields is None:
            require_placement(read_placements(connection), name)
        change_placements(connection, {name: fields}, author(request))
        return read_state(connection).revision

    revision = await part(request, GuardedDatabase).run(ADMIN_WRITE, write)
    await part(request, Watcher).catch_up(revision)
