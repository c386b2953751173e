"""The identity of whoever calls an admin route or opens the console."""

from typing import Literal, NamedTuple

from starlette.requests import Request

CALLER_IN_SCOPE = "butfor.caller"  # the key of the ASGI scope under which the console finds its `Caller`
MAX_NAME_LENGTH = 60

Role = Literal["admin", "viewer"]


class Caller(NamedTuple):
    """A person or a program that has been let into the console, with their role and how they proved it."""

    role: Role
    credential: Literal["no key", "bearer", "password", "session"]
    name: str = ""  # as they gave it; nothing proves it


def is_console(path: str) -> bool:
    """Return whether a URL path belongs to the console, that is, whether it is /dashboard or lies below it."""
    return path == "/dashboard" or path.startswith("/dashboard/")


def author(request: Request) -> str:
    """Return the name that the list of changes records as the author of this request's change.

    It is "the API", "the console", or "NAME, in the console" for someone who gave a name when they signed in.
    """
    if not is_console(request.scope["path"]):
        return "the API"
    caller: Caller = request.scope[CALLER_IN_SCOPE]
    name = "".join(filter(str.isprintable, caller.name[:MAX_NAME_LENGTH]))
    return f"{name}, in the console" if name else "the console"
