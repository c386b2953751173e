"""Reading for a page, which goes on without the database."""

from contextlib import suppress
from typing import TypeVar

from fastapi import Request

from butfor.errors import UnavailableError
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.engines import Job
from butfor_service.web.parts import part

T = TypeVar("T")


async def if_up(request: Request, job: Job[T]) -> T | None:
    """The job's result, or None if the database does not answer."""
    database = part(request, GuardedDatabase)
    if database.readable:
        with suppress(UnavailableError):
            return await database.admin_read(job)
    return None
