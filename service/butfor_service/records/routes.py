from collections.abc import Sequence
from functools import partial

from fastapi import APIRouter, Request
from pydantic import BaseModel
from sqlalchemy import Table
from starlette.convertors import PathConvertor, register_url_convertor

from butfor.storage.changes import id_column, upsert
from butfor.storage.erasure import erase
from butfor.storage.schema import item_changes, user_changes
from butfor_service.records.schemas import Items, Upserted, Users
from butfor_service.web.fields import Name
from butfor_service.web.problems import USUAL, UnavailableError, documented
from butfor_service.worker import Worker, worker_of


class AnyText(PathConvertor):
    regex = r"[\s\S]*"  # `path` stops at a line break, which an id may hold


register_url_convertor("text", AnyText())
router = APIRouter(tags=["items and users"], responses=USUAL)


@router.post("/v1/items", responses=documented(413))
async def upsert_items(body: Items, request: Request) -> Upserted:
    """Add or change items. Every worker obeys within two seconds."""
    return await _upsert(worker_of(request), "items", item_changes, body.items)


@router.post("/v1/users", responses=documented(413))
async def upsert_users(body: Users, request: Request) -> Upserted:
    """Add or change users' attributes."""
    return await _upsert(worker_of(request), "users", user_changes, body.users)


@router.delete("/v1/users/{user_id:text}", status_code=204)
async def erase_user(user_id: Name, request: Request) -> None:
    """Erase all that is known of the user up to now, for good."""
    worker = worker_of(request)
    await worker.catch_up(await worker.link.admin_write(partial(erase, user_id=user_id)))
    if worker.activity.redis:
        try:
            await worker.activity.redis.forget(user_id)
        except UnavailableError:
            raise UnavailableError(
                "the user is erased and no longer served from, but Redis is not answering and "
                "may still hold their latest events: call again"
            ) from None


async def _upsert(worker: Worker, kind: str, table: Table, records: Sequence[BaseModel]) -> Upserted:
    patches = [record.model_dump(exclude_unset=True) for record in records]
    changes = [(patch.pop(id_column(table)), patch) for patch in patches]
    revision = await worker.link.admin_write(partial(upsert, kind=kind, table=table, changes=changes))
    if table is item_changes:
        await worker.catch_up(revision)
    return Upserted(upserted=len(changes))
