"""The Prometheus metrics of how many requests there are, and how long they take.

Like butfor's other middleware, this is plain ASGI. Starlette's BaseHTTPMiddleware, doing nothing, took a bare route
from 52 to 468 µs a request.
"""

import time
from functools import cache

from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from butfor_service.monitoring import metrics
from butfor_service.web.callers import is_console


class RequestMetricsMiddleware:
    """Middleware that counts every HTTP request by its route and status, and times it by its route."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on, and then record its status and its duration in the metrics."""
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = time.perf_counter()
        status = 500  # unless an answer is sent

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, send_noting_status)
        finally:
            # The label is the route's template and not the path, so that no caller's text becomes a label.
            route = getattr(scope.get("route"), "path", None)
            if not route:
                route = "/dashboard" if is_console(scope["path"]) else "other"
            requests, latency = _labelled_metrics(route, status)
            requests.inc()
            latency.observe(time.perf_counter() - started)


@cache
def _labelled_metrics(route: str, status: int) -> tuple[Counter, Histogram]:
    return metrics.REQUESTS.labels(route, status), metrics.LATENCY.labels(route)
