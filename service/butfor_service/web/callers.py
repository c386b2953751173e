"""Who is behind a call to an admin route or the console."""

from typing import Literal, NamedTuple

from starlette.requests import Request

IN_SCOPE = "butfor.caller"
MAX_NAME = 60

Role = Literal["admin", "viewer"]


class Caller(NamedTuple):
    """Someone who has been let in."""

    role: Role
    way: Literal["no key", "bearer", "password", "session"]
    name: str = ""  # as they gave it; nothing proves it


def is_console(path: str) -> bool:
    """Whether it is one of the console's."""
    return path == "/dashboard" or path.startswith("/dashboard/")


def author(request: Request) -> str:
    """Whom the list of changes names for this call."""
    if not is_console(request.scope["path"]):
        return "the API"
    name = "".join(filter(str.isprintable, request.scope[IN_SCOPE].name[:MAX_NAME]))
    return f"{name}, in the console" if name else "the console"
