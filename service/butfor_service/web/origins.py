"""Cross-origin resource sharing (CORS), for the routes that a shop's pages call."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from butfor_service.web.keys import PUBLIC_KEY_PATHS

PREFLIGHT_CACHE_SECONDS = 7200


class PublicCorsMiddleware:
    """Middleware that lets pages of the given origins read the answers of the public key's routes, and of no other.

    Starlette's CORSMiddleware does the work, but cannot be told which paths to cover. Put on the routes themselves, it
    would miss the refusals that other middleware sends, which a page must be able to read too.
    """

    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self.app = app
        self._app_with_cors = CORSMiddleware(
            app,
            allow_origins=origins,
            allow_methods=["POST"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
            max_age=PREFLIGHT_CACHE_SECONDS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on, with CORS if its path is one that the public key opens."""
        app = self._app_with_cors if scope.get("path") in PUBLIC_KEY_PATHS else self.app
        await app(scope, receive, send)
