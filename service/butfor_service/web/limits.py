"""Bounds on what requests can make a worker hold, such that one caller's excess is refused and no other's request."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from butfor_service.monitoring import metrics
from butfor_service.web.keys import WITH_API_KEY
from butfor_service.web.problems import problem
from butfor_service.web.public import IN_SCOPE
from butfor_service.web.uploads import Uploads

MAX_BODY = 8 << 20
MAX_PUBLIC_BODY = 256 << 10
MAX_REQUESTS_IN_FLIGHT = 1024  # whose bodies are whole
LARGE, BULKY = 16 << 10, 128 << 10  # bytes, from which a body waits for its turn; and does so apart from smaller ones
LANE_BYTES, MAX_BYTES_WAITING = 512 << 10, 32 << 20
LANE_SECONDS, ADMIN_LANE_SECONDS = 3, 30  # that one may wait

_TOO_LARGE = f"the body is over the limit of {MAX_BODY >> 20} MiB"
_TOO_LARGE_IN_PUBLIC = f"the body is over the public key's limit of {MAX_PUBLIC_BODY >> 10} KiB"


@dataclass
class Turn:
    """One body's. A wrong one has spent all its time being parsed, and so blocked the worker throughout."""

    was_wrong: bool = False


class Lane:
    """Lets large bodies through in order: one, or as many as fit in LANE_BYTES. Small requests run in between."""

    def __init__(self) -> None:
        self._queue, self._room = asyncio.Lock(), asyncio.Event()
        self._inside = self._waiting = 0  # bytes

    @asynccontextmanager
    async def turn(self, size: int, patience: float) -> AsyncIterator[Turn]:
        """Refuses a body that would wait for longer, or behind too much."""
        if self._waiting + size > MAX_BYTES_WAITING:
            raise _overloaded()
        self._waiting += size
        try:
            async with asyncio.timeout(patience), self._queue:
                while self._inside and self._inside + size > LANE_BYTES:
                    self._room.clear()
                    await self._room.wait()
                self._inside += size
        except TimeoutError:
            raise _overloaded() from None
        finally:
            self._waiting -= size
        loop, turn = asyncio.get_running_loop(), Turn()
        started = loop.time()
        try:
            yield turn
        finally:  # and a rest, in which whoever it has held up can catch up
            took = loop.time() - started
            loop.call_later(min(5 * took, 1) if turn.was_wrong else min(took / 4, 0.1), self._leave, size)

    def _leave(self, size: int) -> None:
        self._inside -= size
        self._room.set()


class Limits:
    """Middleware that reads a request's body, and refuses one that is too large, or too much for the worker now."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._requests, self._uploads = 0, Uploads()
        self._lanes = defaultdict[tuple[str | None, bool], Lane](Lane)  # by size, for each busy route and for the rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return await self.app(scope, receive, send)
        try:
            if len(body := await self._body(scope, receive)) < LARGE:
                answer = await self._answer(scope, body, receive)
            else:
                route = scope["path"] if scope["path"] in WITH_API_KEY else None
                lane = self._lanes[route, len(body) < BULKY]
                async with lane.turn(len(body), LANE_SECONDS if route else ADMIN_LANE_SECONDS) as turn:
                    answer = await self._answer(scope, body, receive)
                    turn.was_wrong = answer[0]["status"] == 422
        except HTTPException as refusal:
            return await problem(refusal.status_code, refusal.detail)(scope, receive, send)
        for message in answer:  # only now, so that a caller who does not read it holds no place
            await send(message)
        return None

    async def _body(self, scope: Scope, receive: Receive) -> bytes:
        limit, too_large = (MAX_PUBLIC_BODY, _TOO_LARGE_IN_PUBLIC) if IN_SCOPE in scope else (MAX_BODY, _TOO_LARGE)
        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            raise HTTPException(413, too_large)
        if (first := await receive())["type"] == "http.disconnect":
            raise HTTPException(400, "the body was cut short")
        body: bytes = await self._uploads.whole(first, receive, limit) if first["more_body"] else first["body"]
        if len(body) > limit:  # a chunked body declares no length
            raise HTTPException(413, too_large)
        return body

    async def _answer(self, scope: Scope, body: bytes, receive: Receive) -> list[Message]:
        if self._requests >= MAX_REQUESTS_IN_FLIGHT:
            raise _overloaded()
        unread, answer = [{"type": "http.request", "body": body}], list[Message]()

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        async def later(message: Message) -> None:
            answer.append(message)

        self._requests += 1
        try:
            await self.app(scope, again, later)
        finally:
            self._requests -= 1
        return answer


def _overloaded() -> HTTPException:
    metrics.REFUSED.labels("overload").inc()
    return HTTPException(503, "the service is overloaded")
