"""CORS, for the routes that a shop's pages call."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from butfor_service.web.keys import WITH_PUBLIC_KEY


class AllowOrigins:
    """Middleware that lets these origins read the public routes' answers, refusals included, and no other route's."""

    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self.app = app
        self._shared = CORSMiddleware(
            app, origins, ["POST"], allow_headers=["Authorization"], expose_headers=["Retry-After"], max_age=7200
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._shared if scope.get("path") in WITH_PUBLIC_KEY else self.app)(scope, receive, send)
