"""Traffic from several connections, with a record of what was answered."""

import itertools
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx

from tests.support.servers import eventually


@dataclass
class Traffic:
    url: str  # which may be changed, as a load balancer would
    answers: list = field(default_factory=list)
    event_ids: list = field(default_factory=list)
    failures: list = field(default_factory=list)
    slowest: float = 0.0

    def more(self, count=60):
        """Wait until so many more requests have been answered."""
        wanted = len(self.answers) + count
        eventually(lambda: len(self.answers) >= wanted)

    def assert_all_stored_once(self, butfor, among="true"):
        for table, key, sent in (
            ("recommendations", "recommendation_id", [a["recommendation_id"] for a in self.answers]),
            ("events", "event_id", self.event_ids),
        ):
            stored = [id_ for (id_,) in butfor.sql(f"SELECT {key} FROM {table} WHERE {among}")]
            assert sent
            assert set(sent) <= set(stored)
            assert len(stored) <= len(sent) + len(self.failures)


@contextmanager
def traffic(service, connections=4, **request):
    seen, stop, numbers = Traffic(service.url), threading.Event(), itertools.count()

    def post(client, path, body):
        started = time.monotonic()
        try:
            return client.post(seen.url + path, json=body).raise_for_status().json()
        except httpx.HTTPError as error:
            seen.failures.append(error)
            time.sleep(0.02)
        finally:
            seen.slowest = max(seen.slowest, time.monotonic() - started)

    def visit():
        with service.client() as client:
            while not stop.is_set() and (n := next(numbers)) < 1_000_000:
                user = {"user_id": f"u{n % 100}"}
                if answer := post(client, "/v1/recommendations", user | request):
                    seen.answers.append(answer)
                event = user | {"type": "view", "item_id": "i1", "event_id": f"e{n}"}
                if n % 3 == 0 and post(client, "/v1/feedback", {"events": [event]}):
                    seen.event_ids.append(event["event_id"])

    threads = [threading.Thread(target=visit) for _ in range(connections)]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def everywhere(service, check, **request):
    """Until 30 new connections in a row, which the workers share, get such an answer."""

    def once():
        body, headers = {"user_id": "u2", **request}, {"Connection": "close"}
        return check(service.http.post("/v1/recommendations", json=body, headers=headers).json())

    return eventually(lambda: all(once() for _ in range(30)))
