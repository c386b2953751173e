import select
import socket
from contextlib import ExitStack

from butfor_service.web.limits import MAX_BODY, MAX_BYTES_IN_FLIGHT
from tests.support.servers import eventually


def test_overload_gives_503_and_passes(shop):
    with shop.serve() as service:
        with ExitStack() as stack:
            head = f"POST /v1/feedback HTTP/1.1\r\nHost: x\r\nContent-Length: {MAX_BODY}\r\n\r\n"
            uploads = []
            for _ in range(MAX_BYTES_IN_FLIGHT // MAX_BODY + 1):
                uploads.append(stack.enter_context(socket.create_connection(("127.0.0.1", service.port))))
                uploads[-1].sendall(head.encode() + b" " * (MAX_BODY - 1))
            refusal = select.select(uploads, [], [], 30)[0][0].recv(1000)
            assert refusal.startswith(b"HTTP/1.1 503")
            assert b"retry-after: 1" in refusal
            assert service.metric("refused_requests_total", reason="overload")
        eventually(lambda: service.http.post("/v1/recommendations", json={"user_id": "u"}).is_success)
