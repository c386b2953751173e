"""Every error below /dashboard is a page, whichever layer it comes from."""

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.rendering import page
from butfor_service.console.shell.sign_in import sign_in_page
from butfor_service.web.callers import is_console
from butfor_service.web.problems import MEDIA_TYPE, Problem

_KEPT = "www-authenticate", "retry-after", "allow"


class ErrorPages:
    """Middleware that puts a page in the place of each problem, with the same status."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not is_console(scope["path"]):
            return await self.app(scope, receive, send)
        of_problem: Headers | None = None

        async def as_page(message: Message) -> None:
            nonlocal of_problem
            if of_problem:
                response = _page(Request(scope), Problem.model_validate_json(message["body"]))
                response.headers.update({name: of_problem[name] for name in _KEPT if name in of_problem})
                await response(scope, receive, send)
            elif (headers := Headers(raw=message.get("headers", []))).get("content-type") == MEDIA_TYPE:
                of_problem = headers
            else:
                await send(message)

        return await self.app(scope, receive, as_page)


def _page(request: Request, problem: Problem) -> Response:
    if problem.status == 401:
        return sign_in_page(request, 401, Frame(request).here)
    return page(request, "shell/error.html", problem.status, problem=problem, was_change=request.method == "POST")
