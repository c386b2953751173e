"""The shop's users, visiting a running service over HTTP."""

import http.client
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

import numpy as np
import orjson

from butfor.arrays import Ints
from butfor.errors import ButforError
from butfor.times import now, rfc3339
from butfor_cli.demo.shop import K, Shop, item_numbers

HEADERS = {"Content-Type": "application/json"}
CONNECTIONS = 16
AT_ONCE = 500  # visitors whose events are sent together


class SimulatedVisitors:
    """A client of the service that plays the shop's users."""

    def __init__(self, shop: Shop, port: int, connections: int = CONNECTIONS) -> None:
        self.shop = shop
        self.port = port
        self._connections = connections

    def visit(self, users: Ints, **request: object) -> Ints:
        """Let each user browse, ask the service for a list, and send their clicks and purchases.

        Return the lists shown as [users, K] item numbers, all −1 where a user got none. `request` adds fields to every
        request.
        """
        parts = np.array_split(users, math.ceil(len(users) / AT_ONCE))
        return np.concatenate([self._visit(part, request) for part in parts])

    def browse(self, users: Ints) -> None:
        """Start a session for each user, and send the service their views of its first few items."""
        shop = self.shop
        views = []
        for user, items in zip(users, shop.browse(users), strict=True):
            views += [{"user_id": shop.users[user], "type": "view", "item_id": shop.items[item]} for item in items]
        self.send(views)

    def send(self, events: list[dict[str, Any]]) -> None:
        """Send events to the service in one feedback call, unless there are none."""
        self.post("/v1/feedback", [{"events": events}] if events else [])

    def _visit(self, users: Ints, asked: dict[str, object]) -> Ints:
        shop = self.shop
        self.browse(users)
        requests = [
            {"user_id": shop.users[user], "k": K, "baseline": [shop.items[i] for i in old]} | asked
            for user, old in zip(users, shop.old_lists(users), strict=True)
        ]
        answers = self.post("/v1/recommendations", requests)
        lists = np.array([_shown_items(answer) for answer in answers])
        outcomes = shop.visit(users, lists)

        def event(type_: str, visit: int, item: int, **more: object) -> dict[str, object]:
            who = {"user_id": shop.users[users[visit]], "timestamp": answers[visit]["answered_at"]}
            return {"type": type_, "item_id": shop.items[item], **who, **more}

        events = [
            event("click", visit, lists[visit, position], recommendation_id=answers[visit]["recommendation_id"])
            for visit, position in np.argwhere(outcomes.clicked)
        ]
        # A checkout knows nothing of recommendations, so purchases name none.
        persuaded = [(visit, lists[visit, position]) for visit, position in np.argwhere(outcomes.persuaded)]
        for visit, item in [*np.argwhere(outcomes.bought_anyway), *persuaded]:
            events.append(event("purchase", visit, item, value=float(shop.prices[item])))
        self.send(events)
        return lists

    def post(self, path: str, bodies: list[Any]) -> list[Any]:
        """POST each body to the service, over several connections, and return the parsed answers in the same order.

        Each answer gets the time at which it came, as `answered_at`. A status of 300 or more raises ButforError.
        """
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

    def wait_until_serving(self, version: int | None, timeout: float = 60) -> None:
        """Wait until the service has a catalogue and serves this model version, or raise after `timeout` seconds."""
        deadline = time.monotonic() + timeout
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


def _shown_items(answer: dict[str, Any]) -> list[int]:
    """Return the item numbers in one of the service's answers, or K times −1 for an empty list."""
    return item_numbers(item["item_id"] for item in answer["items"]) or [-1] * K
