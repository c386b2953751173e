"""Bounds on what requests can make a worker hold."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from butfor_service.monitoring import metrics
from butfor_service.web.problems import problem
from butfor_service.web.public import IN_SCOPE

MAX_BODY = 8 << 20
MAX_PUBLIC_BODY = 256 << 10
MAX_BYTES_IN_FLIGHT = 64 << 20
MAX_REQUESTS_IN_FLIGHT = 1024

_TOO_LARGE = f"the body is over the limit of {MAX_BODY >> 20} MiB"
_TOO_LARGE_IN_PUBLIC = f"the body is over the public key's limit of {MAX_PUBLIC_BODY >> 10} KiB"
_OVERLOADED = "the service is overloaded"


class Limits:
    """Middleware that refuses a body that is too large, and any request while the worker is overloaded."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.requests = self.bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self.app(scope, receive, send)
        limit, too_large = (MAX_PUBLIC_BODY, _TOO_LARGE_IN_PUBLIC) if IN_SCOPE in scope else (MAX_BODY, _TOO_LARGE)
        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            return await problem(413, too_large)(scope, receive, send)
        if self.requests >= MAX_REQUESTS_IN_FLIGHT:
            metrics.REFUSED.labels("overload").inc()
            return await problem(503, _OVERLOADED)(scope, receive, send)
        received = 0

        async def counted() -> Message:
            """A chunked body declares no length."""
            nonlocal received
            message = await receive()
            received += (size := len(message.get("body", b"")))
            self.bytes += size
            if received > limit:
                raise HTTPException(413, too_large)
            if self.bytes > MAX_BYTES_IN_FLIGHT:
                metrics.REFUSED.labels("overload").inc()
                raise HTTPException(503, _OVERLOADED)
            return message

        self.requests += 1
        try:
            return await self.app(scope, counted, send)
        finally:
            self.requests -= 1
            self.bytes -= received
