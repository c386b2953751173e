"""Routes that change items and users."""

from collections.abc import Sequence
from functools import partial

from fastapi import APIRouter, Request
from pydantic import BaseModel
from sqlalchemy import Table
from starlette.convertors import PathConvertor, register_url_convertor

from butfor.catalogue.changes import id_column, upsert
from butfor.database.schema import item_changes, user_changes
from butfor.errors import UnavailableError
from butfor.people.erasure import erase
from butfor_service.history.histories import Histories
from butfor_service.records.schemas import Items, Upserted, Users
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part
from butfor_service.web.problems import USUAL, documented


class AnyText(PathConvertor):
    """Lets a path end in any id."""

    regex = r"[\s\S]*"  # `path` stops at a line break, which an id may hold


register_url_convertor("text", AnyText())
router = APIRouter(tags=["items and users"], responses=USUAL)


@router.post("/v1/items", operation_id="upsert_items", responses=documented(413))
async def upsert_items(body: Items, request: Request) -> Upserted:
    """Add or change items. Every worker obeys within two seconds."""
    revision = await _upsert(part(request, GuardedDatabase), "items", item_changes, body.items)
    await part(request, Watcher).catch_up(revision)
    return Upserted(upserted=len(body.items))


@router.post("/v1/users", operation_id="upsert_users", responses=documented(413))
async def upsert_users(body: Users, request: Request) -> Upserted:
    """Add or change users' attributes."""
    await _upsert(part(request, GuardedDatabase), "users", user_changes, body.users)
    return Upserted(upserted=len(body.users))


@router.delete("/v1/users/{user_id:text}", operation_id="erase_user", status_code=204)
async def erase_user(user_id: Name, request: Request) -> None:
    """Erase all that is known of the user up to now, for good."""
    revision = await part(request, GuardedDatabase).admin_write(partial(erase, user_id=user_id))
    await part(request, Watcher).catch_up(revision)
    try:
        await part(request, Histories).forget(user_id)
    except UnavailableError:
        raise UnavailableError(
            "the user is erased and no longer served from, but Redis is not answering and "
            "may still hold their latest events: call again"
        ) from None


async def _upsert(database: GuardedDatabase, kind: str, table: Table, records: Sequence[BaseModel]) -> int:
    """Returns the revision of the change."""
    patches = [record.model_dump(exclude_unset=True) for record in records]
    changes = [(patch.pop(id_column(table)), patch) for patch in patches]
    return await database.admin_write(partial(upsert, kind=kind, table=table, changes=changes))
