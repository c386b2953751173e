"""A small HTTP client for a service on this machine, which simulations send their thousands of requests through."""

import io
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import orjson

from butfor.errors import ButforError
from butfor.times import now
from butfor_service.web.fields import MAX_LIST

LOOPBACK = "127.0.0.1"
CONNECTIONS = 48
TIMEOUT = 60  # seconds


class LocalClient:
    """A client that keeps several requests in flight from one thread, so that the service can batch them.

    It writes HTTP by hand, which takes half of the processor time of `http.client`: 37 µs a request against 71.
    """

    def __init__(self, port: int, connections: int = CONNECTIONS) -> None:
        self.port = port
        self._connections = connections

    def post(self, path: str, bodies: Sequence[Any]) -> list[Any]:
        """POST each body as JSON, and return the parsed answers in the same order.

        Each answer gets `answered_at`, the time at which it came in microseconds since 1970. A status of 300 or more
        raises ButforError.
        """
        answers = []
        with ExitStack() as stack:
            streams = [stack.enter_context(self._connect()) for _ in range(min(self._connections, len(bodies)))]
            for first in range(0, len(bodies), self._connections):
                wave = bodies[first : first + self._connections]
                for stream, body in zip(streams, wave, strict=False):
                    _write_request(stream, f"POST {path}", orjson.dumps(body))
                for stream in streams[: len(wave)]:
                    status, content = _read_response(stream)
                    if status >= 300:
                        raise ButforError(f"{path} answered {status}: {content.decode()}")
                    answers.append(orjson.loads(content) | {"answered_at": now()})
        return answers

    def send(self, events: Sequence[dict[str, Any]]) -> None:
        """Send events to `POST /v1/feedback`, in as few calls as it allows, one after another."""
        for first in range(0, len(events), MAX_LIST):
            self.post("/v1/feedback", [{"events": events[first : first + MAX_LIST]}])

    def wait_until_serving(self, version: int | None, timeout: float = TIMEOUT) -> None:
        """Wait until the service has a catalogue and serves this model version, or raise after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            with suppress(OSError), self._connect() as stream:
                _write_request(stream, "GET /readyz", b"")
                ready = orjson.loads(_read_response(stream)[1])
                if ready.get("items") and ready["model_version"] == version:
                    return
            time.sleep(0.1)
        raise ButforError(f"the service on port {self.port} did not come to serve model version {version}")

    @contextmanager
    def _connect(self) -> Iterator[io.BufferedRWPair]:
        with (
            socket.create_connection((LOOPBACK, self.port), TIMEOUT) as connection,
            connection.makefile("rwb") as stream,
        ):
            yield stream


def _write_request(stream: io.BufferedRWPair, method_and_path: str, content: bytes) -> None:
    """Send one request with a JSON body."""
    headers = f"Host: {LOOPBACK}\r\nContent-Type: application/json\r\nContent-Length: {len(content)}\r\n"
    stream.write(f"{method_and_path} HTTP/1.1\r\n{headers}\r\n".encode() + content)
    stream.flush()


def _read_response(stream: io.BufferedRWPair) -> tuple[int, bytes]:
    """Read one response, and return its status and body. The service always states the body's length."""
    status_line = stream.readline()
    if not status_line:
        raise ConnectionError("the service closed the connection")
    length = 0
    while header := stream.readline().strip():
        name, _, value = header.partition(b":")
        if name.lower() == b"content-length":
            length = int(value)
    return int(status_line.split()[1]), stream.read(length)
