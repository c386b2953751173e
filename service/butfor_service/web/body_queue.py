"""The queue in which large request bodies wait, since parsing one blocks the worker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from butfor_service.monitoring import metrics

MAX_BYTES_ADMITTED = 512 << 10  # of the bodies that are handled at once; a larger body is handled alone
MAX_BYTES_WAITING = 32 << 20


@dataclass
class BodyAdmission:
    """One body's passage through the queue. Its holder sets `was_invalid` if the body fails validation."""

    was_invalid: bool = False

    def cooldown_seconds(self, held_seconds: float) -> float:
        """Return how long a body still counts against the queue's limit after its handling, which took `held_seconds`.

        The pause lets the requests that the body held up catch up. An invalid body spent all its time being parsed, and
        so blocked the worker throughout, which earns it a longer pause.
        """
        if self.was_invalid:
            return min(5 * held_seconds, 1)
        return min(held_seconds / 4, 0.1)


class LargeBodyQueue:
    """A queue that admits large bodies in order: one at a time, or as many as fit in MAX_BYTES_ADMITTED.

    Small requests do not join it, and run in between.
    """

    def __init__(self) -> None:
        self._front_of_queue = asyncio.Lock()  # its waiters are served in order
        self._room_freed = asyncio.Event()
        self._bytes_admitted = 0
        self._bytes_waiting = 0

    @asynccontextmanager
    async def admit(self, size: int, timeout_seconds: float) -> AsyncIterator[BodyAdmission]:
        """Wait until there is room for a body of `size` bytes, and hold that room while the `async with` block runs.

        Raise an HTTPException of status 503 if the wait outlasts the timeout, or if too many bytes wait already.
        """
        if self._bytes_waiting + size > MAX_BYTES_WAITING:
            raise overload_error()
        self._bytes_waiting += size
        try:
            async with asyncio.timeout(timeout_seconds):
                await self._take_room(size)
        except TimeoutError:
            raise overload_error() from None
        finally:
            self._bytes_waiting -= size

        loop = asyncio.get_running_loop()
        admission = BodyAdmission()
        started = loop.time()
        try:
            yield admission
        finally:
            loop.call_later(admission.cooldown_seconds(loop.time() - started), self._free_room, size)

    async def _take_room(self, size: int) -> None:
        async with self._front_of_queue:
            while self._bytes_admitted and self._bytes_admitted + size > MAX_BYTES_ADMITTED:
                self._room_freed.clear()
                await self._room_freed.wait()
            self._bytes_admitted += size

    def _free_room(self, size: int) -> None:
        self._bytes_admitted -= size
        self._room_freed.set()


def overload_error(detail: str = "the service is overloaded") -> HTTPException:
    """Count one request as refused for overload in the metrics, and return the 503 error to raise for it."""
    metrics.REFUSED.labels("overload").inc()
    return HTTPException(503, detail)
