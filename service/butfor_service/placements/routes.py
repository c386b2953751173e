"""Routes that store, show and delete placements."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from butfor.database.state import read_state
from butfor.placements import change_placements, named, read_placements
from butfor.policy.placement import Fields
from butfor_service.placements.schemas import StoredPlacement, StoredPlacements
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import author
from butfor_service.web.fields import Name
from butfor_service.web.parts import part
from butfor_service.web.paths import ANY_TEXT
from butfor_service.web.problems import USUAL, documented
from butfor_service.web.responses import json_response

router = APIRouter(tags=["placements"], responses=USUAL)

_ONE = f"/v1/placements/{{name:{ANY_TEXT}}}"


@router.get("/v1/placements", operation_id="list_placements", response_model=StoredPlacements)
async def list_placements(request: Request) -> Response:
    """Every stored placement."""
    stored = await part(request, GuardedDatabase).admin_read(read_placements)
    return json_response({"placements": {name: placement.fields for name, placement in stored.items()}})


@router.get(_ONE, operation_id="get_placement", response_model=StoredPlacement, responses=documented(404))
async def get_placement(name: Name, request: Request) -> Response:
    """One placement, as `PUT` takes it."""
    return json_response(named(await part(request, GuardedDatabase).admin_read(read_placements), name).fields)


@router.put(_ONE, operation_id="put_placement", response_model=StoredPlacement, responses=documented(413))
async def put_placement(name: Name, body: StoredPlacement, request: Request) -> Response:
    """Store a placement, in place of any of that name. Every worker obeys within two seconds."""
    await _change(request, name, fields := body.written())
    return json_response(fields)


@router.delete(_ONE, operation_id="delete_placement", status_code=204, responses=documented(404))
async def delete_placement(name: Name, request: Request) -> None:
    """Its name is then only logged, like any other, and the public key can no longer ask for it."""
    await _change(request, name, None)


async def _change(request: Request, name: str, fields: Fields | None) -> None:
    def write(connection: Connection) -> int:
        if fields is None:
            named(read_placements(connection), name)
        change_placements(connection, {name: fields}, author(request))
        return read_state(connection).revision

    await part(request, Watcher).catch_up(await part(request, GuardedDatabase).admin_write(write))
