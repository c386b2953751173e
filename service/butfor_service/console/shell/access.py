"""Who may open which of the console's paths. Whatever changes anything is below CHANGES."""

from contextlib import suppress

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from butfor.database.state import read_state
from butfor.errors import UnavailableError
from butfor_service.console.shell.assets import ASSETS
from butfor_service.console.shell.sessions import Sessions
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import IN_SCOPE, Caller, is_console
from butfor_service.web.keys import READING
from butfor_service.web.parts import part
from butfor_service.web.problems import problem

COOKIE = "butfor_session"
SIGNED_OUT = "out"  # as its value. A browser goes on sending a password that it has once asked for
CHANGES = "/dashboard/change/"
OPEN = frozenset({"/dashboard/sign-in", "/dashboard/sign-out", *ASSETS})
MAX_OPEN_BODY = 8 << 10


class RequireSignIn:
    """Middleware that leaves the caller in the scope, or refuses them before the body is read."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http" and is_console(scope["path"]):
            app = await _refusal(Request(scope)) or app
        await app(scope, receive, send)


async def _refusal(request: Request) -> ASGIApp | None:
    path, headers = request.scope["path"], request.headers
    if path in OPEN:
        is_small = int(headers.get("content-length", 0)) <= MAX_OPEN_BODY and "transfer-encoding" not in headers
        return None if is_small or request.method in READING else problem(413, "that is too long for a key and a name")
    request.scope[IN_SCOPE] = caller = await _caller(request)
    if caller is None:
        # A browser's own prompt would hide the form. Many programs send a password only when they are asked for one.
        wants_form = "text/html" in headers.get("accept", "") and "prompt" not in request.query_params
        asks = not wants_form and request.cookies.get(COOKIE) != SIGNED_OUT
        challenge = 'Basic realm="butfor", charset="UTF-8"' if asks else "Bearer"
        return problem(401, "sign in", {"WWW-Authenticate": challenge})
    if path.startswith(CHANGES) and caller.role != "admin":
        return problem(403, "the viewer key can only look: sign in with the admin key to make changes")
    await _look_at_database(request)
    return None


async def _caller(request: Request) -> Caller | None:
    sessions, cookie = part(request, Sessions), request.cookies.get(COOKIE, "")
    if not sessions.keys.are_set:
        return Caller("admin", "no key")
    by_key: Caller | None = request.scope.get(IN_SCOPE)
    if by_key and by_key.way == "bearer":
        return by_key
    return None if cookie == SIGNED_OUT else await sessions.caller(cookie) or by_key


async def _look_at_database(request: Request) -> None:
    """An idle worker would not know that it is down. And the change just made may have been another worker's."""
    with suppress(UnavailableError):
        state = await part(request, GuardedDatabase).read(read_state)
        if "done" in request.query_params:
            await part(request, Watcher).catch_up(state.revision)
