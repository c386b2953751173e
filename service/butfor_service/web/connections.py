"""Timeouts for HTTP connections that stall, and a limit on the size of a request's headers.

uvicorn by itself times only the pause after an answer, and limits the headers only with its slower parser, h11.
"""

import asyncio
from functools import cache

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from butfor.settings import load_settings
from butfor.times import SECOND
from butfor_service.monitoring import metrics
from butfor_service.web.problems import problem_response

MAX_HEAD_BYTES = 64 << 10  # of a request's line and headers together
STREAMED_IN_SCOPE = "butfor.streamed"  # marks an admitted upload of a file, which may take as long as it keeps coming


@cache
def _read_timeout_seconds() -> float:
    return load_settings().read_timeout / SECOND


class _JoiningTransport:
    """A wrapper of a connection's transport, which sends an HTTP answer's head and body in one packet.

    uvicorn writes the two separately, and each write is a system call.

    The head is held back until the next write, or else until the event loop's next turn.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held: bytes | None = None
        self.is_closing = transport.is_closing
        self.abort = transport.abort

    def write(self, data: bytes) -> None:
        """Send the bytes together with any that are held, or hold them if they are a successful answer's head."""
        if self._held is not None:
            self._transport.write(self._held + data)
            self._held = None
        elif data.startswith(b"HTTP/1.1 2"):
            self._held = data
            self._loop.call_soon(self._flush)
        else:
            self._transport.write(data)

    def close(self) -> None:
        """Send any answer's head that is still waiting for its body, and then close the connection."""
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held is not None and not self.is_closing():
            self.write(b"")


class TimeoutHttpProtocol(HttpToolsProtocol):
    """uvicorn's HTTP protocol for one connection, which also closes the connection if the client stalls.

    A client may be idle for BUTFOR_KEEP_ALIVE. It has BUTFOR_READ_TIMEOUT to send a request, and as long to read an
    answer. A request that comes in one piece, as most do, sets no timer.
    """

    _receive_timer: asyncio.TimerHandle | None = None  # runs while we wait for the client to send
    _send_timer: asyncio.TimerHandle | None = None  # runs while we wait for the client to read
    _is_request_unfinished = False
    _head_bytes: int | None = None  # received so far; None unless a request's headers are arriving

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Accept a new connection, and start the timeout for its first request."""
        super().connection_made(transport)
        self.transport = _JoiningTransport(transport, self.loop)  # type: ignore[assignment]
        self._start_receive_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        """Clean up after the connection has closed, and cancel its timeouts."""
        super().connection_lost(exc)
        self._stop_receive_timer()
        if self._send_timer:
            self._send_timer.cancel()

    def data_received(self, data: bytes) -> None:
        """Parse bytes from the client, answer 431 if the headers grow too large, and time the wait for more."""
        scope_awaiting_headers = self.scope if self._head_bytes is not None else None
        super().data_received(data)
        # If the same request still lacks the end of its headers, all of this data was headers.
        if self._head_bytes is not None and self.scope is scope_awaiting_headers:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(431, f"the headers are over the limit of {MAX_HEAD_BYTES >> 10} KiB")
        if self._is_request_unfinished and STREAMED_IN_SCOPE in self.scope:
            self._stop_receive_timer()
        if self._is_request_unfinished or self.cycle is None or self.cycle.response_complete:
            self._start_receive_timer()

    def on_message_begin(self) -> None:
        """Note that a request has begun to arrive, which ends the idle timeout."""
        super().on_message_begin()
        self._stop_receive_timer()
        self._is_request_unfinished = True
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        """Stop counting the bytes of the request's headers, and hand the request to the application."""
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        """Note that the whole request has arrived, which ends its read timeout."""
        super().on_message_complete()
        self._stop_receive_timer()
        self._is_request_unfinished = False

    def pause_writing(self) -> None:
        """Pause the answer as the send buffer is full, and abort the connection unless the client reads in time."""
        super().pause_writing()
        self._send_timer = self.loop.call_later(_read_timeout_seconds(), self.transport.abort)

    def resume_writing(self) -> None:
        """Resume the answer as the client has read some of it, and cancel the timeout for that."""
        super().resume_writing()
        if self._send_timer:
            self._send_timer.cancel()

    def _start_receive_timer(self) -> None:
        """Start timing the client, unless a timer runs already: bytes that trickle in earn it no more time."""
        if self._receive_timer is None:
            seconds = _read_timeout_seconds() if self._is_request_unfinished else self.timeout_keep_alive
            self._receive_timer = self.loop.call_later(seconds, self._time_out)

    def _stop_receive_timer(self) -> None:
        if self._receive_timer:
            self._receive_timer.cancel()
            self._receive_timer = None

    def _time_out(self) -> None:
        """Close the connection, with a 408 if it has an unfinished request that has not been answered."""
        if self._is_request_unfinished and (self._head_bytes is not None or not self.cycle.response_started):
            metrics.REFUSED.labels("stalled").inc()
            self._refuse(408, "the request was not whole within BUTFOR_READ_TIMEOUT")
        self.transport.close()

    def _refuse(self, status: int, detail: str) -> None:
        """Close the connection, after sending an error unless that would land inside an earlier request's answer."""
        is_answering_earlier = self._head_bytes is not None and self.cycle and not self.cycle.response_complete
        if not self.transport.is_closing() and not is_answering_earlier:
            response = problem_response(status, detail, {"Connection": "close"})
            headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            self.transport.write(STATUS_LINE[status] + headers + b"\r\n" + response.body)
        self.transport.close()
