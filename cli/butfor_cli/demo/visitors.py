"""The shop's users, visiting a running service over HTTP."""

import http.client
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

import numpy as np
import orjson

from butfor.arrays import Ints
from butfor.errors import ButforError
from butfor.times import now, rfc3339
from butfor_cli.demo.shop import K, Shop

HEADERS = {"Content-Type": "application/json"}
CONNECTIONS = 16
AT_ONCE = 500  # visitors whose events are sent together


class Visitors:
    """A client of the service that plays the shop's users."""

    def __init__(self, shop: Shop, port: int, connections: int = CONNECTIONS) -> None:
        self.shop, self.port, self._connections = shop, port, connections

    def visit(self, users: Ints, **request: object) -> Ints:
        """One visit by each user. Returns the lists that they were shown."""
        parts = np.array_split(users, -(-len(users) // AT_ONCE))
        return np.concatenate([self._visit(part, request) for part in parts])

    def browse(self, users: Ints) -> None:
        """Each user starts a session, and views a few items."""
        shop = self.shop
        views = [
            {"user_id": shop.users[user], "type": "view", "item_id": shop.items[item]}
            for user, items in zip(users, shop.browse(users), strict=True)
            for item in items
        ]
        self.send(views)

    def send(self, events: list[dict[str, Any]]) -> None:
        """As one call of feedback."""
        self.post("/v1/feedback", [{"events": events}] if events else [])

    def _visit(self, users: Ints, asked: dict[str, object]) -> Ints:
        shop = self.shop
        self.browse(users)
        requests = [
            {"user_id": shop.users[user], "k": K, "baseline": [shop.items[i] for i in old]} | asked
            for user, old in zip(users, shop.old_lists(users), strict=True)
        ]
        answers = self.post("/v1/recommendations", requests)
        lists = np.array([[int(i["item_id"][1:]) for i in a["items"]] or [-1] * K for a in answers])
        did = shop.visit(users, lists)

        def event(type_: str, n: int, item: int, **more: object) -> dict[str, object]:
            who = {"user_id": shop.users[users[n]], "timestamp": answers[n]["answered_at"]}
            return {"type": type_, "item_id": shop.items[item], **who, **more}

        events = [
            event("click", n, lists[n, j], recommendation_id=answers[n]["recommendation_id"])
            for n, j in np.argwhere(did.clicked)
        ]
        # A checkout knows nothing of recommendations, so purchases name none.
        bought = [*np.argwhere(did.bought_anyway), *((n, lists[n, j]) for n, j in np.argwhere(did.persuaded))]
        events += [event("purchase", n, item, value=float(shop.prices[item])) for n, item in bought]
        self.send(events)
        return lists

    def post(self, path: str, bodies: list[Any]) -> list[Any]:
        """Send each body, over several connections, and return the answers in the same order."""
        answers: list[Any] = [None] * len(bodies)

        def send(first: int) -> None:
            with self._connect() as connection:
                for n in range(first, len(bodies), self._connections):
                    connection.request("POST", path, orjson.dumps(bodies[n]), HEADERS)
                    response = connection.getresponse()
                    body = response.read().decode()
                    if response.status >= 300:
                        raise ButforError(f"{path} answered {response.status}: {body}")
                    answers[n] = orjson.loads(body) | {"answered_at": rfc3339(now())}

        with ThreadPoolExecutor(self._connections) as pool:
            list(pool.map(send, range(self._connections)))
        return answers

    def wait_until_serving(self, version: int | None, patience: float = 60) -> None:
        """Until the service has a catalogue, and this model version."""
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            with self._connect() as connection, suppress(OSError):
                connection.request("GET", "/readyz")
                ready = orjson.loads(connection.getresponse().read())
                if ready.get("items") and ready["model_version"] == version:
                    return
            time.sleep(0.1)
        raise ButforError(f"the service on port {self.port} did not come to serve model version {version}")

    def _connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30))
