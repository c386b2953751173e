"""Bodies that are still arriving."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from butfor_service.monitoring import metrics

MAX_BYTES_ARRIVING = 64 << 20


class Uploads:
    """Gathers bodies within one budget. When that is spent, the upload that has been silent for longest makes room, so
    those that stall harm only themselves."""

    def __init__(self) -> None:
        self._silent: dict[asyncio.Timeout, int] = {}  # each one's wait and its bytes, the longest wait first
        self._bytes = 0

    async def whole(self, first: Message, receive: Receive, limit: int) -> bytes:
        """The body that starts with this message, or as much as shows that it is over the limit."""
        body, message = bytearray(first["body"]), first
        while message.get("more_body") and len(body) <= limit:
            message = await self._next(receive, len(body))
            if message["type"] == "http.disconnect":
                raise HTTPException(400, "the body was cut short")
            body += message["body"]
        return bytes(body)

    async def _next(self, receive: Receive, held: int) -> Message:
        while self._bytes + held > MAX_BYTES_ARRIVING:
            self._forget(longest := next(iter(self._silent)))
            longest.reschedule(0)
        try:
            async with asyncio.timeout(None) as wait:
                self._silent[wait], self._bytes = held, self._bytes + held
                try:
                    return await receive()
                finally:
                    self._forget(wait)
        except TimeoutError:
            metrics.REFUSED.labels("overload").inc()
            raise HTTPException(503, "the service is overloaded, and this body was the slowest to arrive") from None

    def _forget(self, wait: asyncio.Timeout) -> None:
        self._bytes -= self._silent.pop(wait, 0)
