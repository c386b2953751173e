"""Counting and timing requests, by route template so that no caller's text becomes a label."""

import time
from functools import cache

from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from butfor_service.monitoring import metrics
from butfor_service.web.callers import is_console


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return metrics.REQUESTS.labels(route, status), metrics.LATENCY.labels(route)


class Timing:
    """Middleware that counts and times every request."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, noted)
        finally:
            route = getattr(scope.get("route"), "path", None) or (
                "/dashboard" if is_console(scope["path"]) else "other"
            )
            requests, latency = _series(route, status)
            requests.inc()
            latency.observe(time.perf_counter() - started)
