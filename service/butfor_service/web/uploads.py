"""The memory budget for request bodies that are still arriving."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from butfor_service.web.body_queue import overload_error

MAX_BYTES_ARRIVING = 64 << 20


class UploadBudget:
    """A reader of bodies that arrive in pieces, which holds at most MAX_BYTES_ARRIVING of them all together.

    When that budget is spent, the upload that has been silent for longest is refused to make room. So uploads that
    stall harm only themselves.
    """

    def __init__(self) -> None:
        # The bytes that each waiting upload holds, by the timeout that can end its wait. The longest wait comes first.
        self._waiting_uploads: dict[asyncio.Timeout, int] = {}
        self._bytes_held = 0

    async def read_body(self, first_message: Message, receive: Receive, limit: int) -> bytes:
        """Receive the rest of a body that began with `first_message`, and return it all.

        Reading stops early once more than `limit` bytes have come, so the caller must check the result's length. Raise
        an HTTPException of status 400 if the client disconnects, or 503 if this upload has to make room for others.
        """
        body = bytearray(first_message["body"])
        message = first_message
        while message.get("more_body") and len(body) <= limit:
            message = await self._receive_within_budget(receive, len(body))
            if message["type"] == "http.disconnect":
                raise HTTPException(400, "the body was cut short")
            body += message["body"]
        return bytes(body)

    async def _receive_within_budget(self, receive: Receive, bytes_so_far: int) -> Message:
        """Wait for an upload's next message, and count the bytes that it holds against the budget meanwhile."""
        while self._bytes_held + bytes_so_far > MAX_BYTES_ARRIVING:
            longest_wait = next(iter(self._waiting_uploads))
            self._release(longest_wait)
            longest_wait.reschedule(0)
        try:
            async with asyncio.timeout(None) as wait:  # it expires only if another upload reschedules it
                self._waiting_uploads[wait] = bytes_so_far
                self._bytes_held += bytes_so_far
                try:
                    return await receive()
                finally:
                    self._release(wait)
        except TimeoutError:
            raise overload_error("the service is overloaded, and this body was the slowest to arrive") from None

    def _release(self, wait: asyncio.Timeout) -> None:
        self._bytes_held -= self._waiting_uploads.pop(wait, 0)
