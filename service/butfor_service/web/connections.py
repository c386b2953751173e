"""Bounds on how long a connection may stay open for nothing. uvicorn times only the pause after an answer."""

import asyncio
from functools import cache

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from butfor.settings import load_settings
from butfor.times import SECOND
from butfor_service.monitoring import metrics
from butfor_service.web.problems import problem

MAX_HEAD = 64 << 10  # bytes of a request's line and headers


@cache
def _read_timeout() -> float:
    return load_settings().read_timeout / SECOND


class Connection(HttpToolsProtocol):
    """Closes one that is idle for KEEP_ALIVE, or takes longer than READ_TIMEOUT to send a request or to read an answer.
    A request that comes in one piece, as most do, sets no timer."""

    _waiting: asyncio.TimerHandle | None = None  # for the caller to send
    _blocked: asyncio.TimerHandle | None = None  # for the caller to read
    _is_unfinished = False
    _head_size: int | None = None  # so far, while the headers are coming

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_waiting()
        if self._blocked:
            self._blocked.cancel()

    def data_received(self, data: bytes) -> None:
        begun = self.scope if self._head_size is not None else None
        super().data_received(data)
        if self._head_size is not None and self.scope is begun:  # so all of this was headers
            self._head_size += len(data)
            if self._head_size > MAX_HEAD:
                self._refuse(431, f"the headers are over the limit of {MAX_HEAD >> 10} KiB")
        if self._is_unfinished or self.cycle is None or self.cycle.response_complete:
            self._wait()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._stop_waiting()
        self._is_unfinished, self._head_size = True, 0

    def on_headers_complete(self) -> None:
        self._head_size = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._stop_waiting()
        self._is_unfinished = False

    def pause_writing(self) -> None:
        super().pause_writing()
        self._blocked = self.loop.call_later(_read_timeout(), self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._blocked:
            self._blocked.cancel()

    def _wait(self) -> None:
        if self._waiting is None:
            seconds = _read_timeout() if self._is_unfinished else self.timeout_keep_alive
            self._waiting = self.loop.call_later(seconds, self._give_up)

    def _stop_waiting(self) -> None:
        if self._waiting:
            self._waiting.cancel()
            self._waiting = None

    def _give_up(self) -> None:
        if self._is_unfinished and (self._head_size is not None or not self.cycle.response_started):
            metrics.REFUSED.labels("stalled").inc()
            self._refuse(408, "the request was not whole within BUTFOR_READ_TIMEOUT")
        self.transport.close()

    def _refuse(self, status: int, detail: str) -> None:
        """Not into the middle of an earlier request's answer."""
        if not self.transport.is_closing() and (
            self._head_size is None or not self.cycle or self.cycle.response_complete
        ):
            answer = problem(status, detail, {"Connection": "close"})
            headers = b"".join(b"%s: %s\r\n" % header for header in answer.raw_headers)
            self.transport.write(STATUS_LINE[status] + headers + b"\r\n" + answer.body)
        self.transport.close()
