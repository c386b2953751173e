"""Routes that erase a person, and undo a link."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from butfor.database.audit import record
from butfor.database.state import raise_revision
from butfor.errors import NotFoundError, UnavailableError
from butfor.log.archive.removals import is_waiting
from butfor.log.links import undo_link
from butfor.people.erasure import erase
from butfor_service.history.histories import HistoryStore
from butfor_service.journal.scrubber import Scrubber
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.lanes import ADMIN_TASK
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import author
from butfor_service.web.fields import Name
from butfor_service.web.parts import part
from butfor_service.web.paths import ANY_TEXT
from butfor_service.web.problems import USUAL, documented

router = APIRouter(tags=["people"], responses=USUAL)

ARCHIVE_SECONDS = 10  # that an erasure waits for the archive's files to be rewritten
_UNFINISHED = "Erased, and no longer read. The archive's files are still being rewritten"


@router.delete(
    f"/v1/users/{{user_id:{ANY_TEXT}}}",
    operation_id="erase_user",
    status_code=204,
    responses={202: {"description": _UNFINISHED}},
)
async def erase_user(user_id: Name, request: Request) -> Response:
    """Erase all that is known of this id's person up to now, under any of their ids, for good."""
    revision, ids = await part(request, GuardedDatabase).admin_write(
        partial(erase, user_id=user_id, by=author(request))
    )
    await part(request, Watcher).catch_up(revision)
    has_left = await _has_left_the_archive(part(request, GuardedDatabase), ids)
    with suppress(UnavailableError):  # it goes on trying by itself
        await part(request, GuardedDatabase).run(ADMIN_TASK, lambda _: part(request, Scrubber).run())
    try:
        await part(request, HistoryStore).forget(ids, erased=True)
    except UnavailableError:
        raise UnavailableError(
            "the user is erased and no longer served from, but Redis is not answering and "
            "may still hold their latest events: call again"
        ) from None
    return Response(status_code=204 if has_left else 202)


async def _has_left_the_archive(database: GuardedDatabase, ids: list[str]) -> bool:
    deadline = time.monotonic() + ARCHIVE_SECONDS
    while await database.admin_read(partial(is_waiting, ids=ids)):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.2)
    return True


@router.delete(
    f"/v1/links/{{anonymous_id:{ANY_TEXT}}}", operation_id="undo_link", status_code=204, responses=documented(404)
)
async def delete_link(anonymous_id: Name, request: Request) -> None:
    """Part an anonymous id from its user, for the past too. Sending the two together links them again."""

    def undo(connection: Connection) -> tuple[int, list[str]]:
        revision = raise_revision(connection)
        if not (ids := undo_link(connection, anonymous_id)):
            raise NotFoundError(f"the anonymous id {anonymous_id!r} is linked to nobody")
        record(connection, author(request), "Undid a link between two ids")
        return revision, ids

    revision, ids = await part(request, GuardedDatabase).admin_write(undo)
    await part(request, Watcher).catch_up(revision)
    with suppress(UnavailableError):  # it tries again once Redis answers
        await part(request, HistoryStore).forget(ids)
