"""Reading the database for a page, which must still be shown when the database is down."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from sqlalchemy import Connection

from butfor.errors import UnavailableError
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.lanes import ADMIN_READ
from butfor_service.web.parts import part

Result = TypeVar("Result")


async def read_if_up(request: Request, read: Callable[[Connection], Result]) -> Result | None:
    """Run `read` on a database connection and return its result, or return None if the database does not answer."""
    database = part(request, GuardedDatabase)
    if not database.readable:
        return None
    try:
        return await database.run(ADMIN_READ, read)
    except UnavailableError:
        return None
