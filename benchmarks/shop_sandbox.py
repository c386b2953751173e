"""The simulated shop of `tests/support/shop.py`, whose users visit a butfor of its own over HTTP."""

import math
from contextlib import contextmanager

import numpy as np

from butfor.model.store import load_model
from butfor.offline.model import OfflineModel
from butfor.times import rfc3339
from butfor_cli.demo.sandbox import Sandbox, sandboxed
from tests.support.servers import free_port
from tests.support.shop import K, item_numbers

AT_ONCE = 500  # visitors whose events are sent together


class ShopSandbox(Sandbox):
    """A sandbox that plays a shop's users."""

    def __init__(self, shop, sandbox):
        super().__init__(sandbox.settings, sandbox.database, sandbox.client)
        self.shop = shop
        self.everyone = np.arange(len(shop.users))

    def import_catalogue(self, *, with_attributes=True):
        """Import the shop's items: their ids and values, and their attributes if asked to."""
        catalogue = self.shop.catalogue()
        self.import_rows("items", catalogue if with_attributes else catalogue.select("item_id", "value"))

    def day(self):
        """Let every user visit once, and wait for the attribution windows to close."""
        order = self.shop.rng.permutation(self.everyone)
        for users in np.array_split(order, math.ceil(len(order) / AT_ONCE)):
            self._visit(users)
        self.wait_out_window()

    def browse(self, users):
        """Start a session for each user, and send the service their views of its first few items."""
        shop = self.shop
        views = []
        for user, items in zip(users, shop.browse(users), strict=True):
            views += [{"user_id": shop.users[user], "type": "view", "item_id": shop.items[item]} for item in items]
        self.client.send(views)

    @contextmanager
    def offline(self, version=None):
        """Open the given model version, or else the active one, for making lists outside the service."""
        with self.database.read() as connection:
            yield OfflineModel(connection, load_model(connection, self.settings, version), self.settings.goal_events)

    def model(self, version=None):
        """Load the given model version, or else the active one."""
        with self.offline(version) as offline:
            return offline.model

    def lists(self, objective="outcome", version=None):
        """Return each user's top K item numbers under a model version and objective, with nothing explored."""
        with self.offline(version) as offline:
            recommendations = offline.recommend(self.shop.users, K, objective)
        return np.array([item_numbers(recommendation.item_ids) for recommendation in recommendations])

    def _visit(self, users):
        """Let each user browse, ask the service for a list, and send their clicks and purchases."""
        shop = self.shop
        self.browse(users)
        requests = [
            {"user_id": shop.users[user], "k": K, "baseline": [shop.items[item] for item in old]}
            for user, old in zip(users, shop.old_lists(users), strict=True)
        ]
        answers = self.client.post("/v1/recommendations", requests)
        lists = np.array([item_numbers(item["item_id"] for item in answer["items"]) for answer in answers])
        outcomes = shop.visit(users, lists)

        def event(type_, visit, item, **more):
            who = {"user_id": shop.users[users[visit]], "timestamp": rfc3339(answers[visit]["answered_at"])}
            return {"type": type_, "item_id": shop.items[item], **who, **more}

        events = [
            event("click", visit, lists[visit, position], recommendation_id=answers[visit]["recommendation_id"])
            for visit, position in np.argwhere(outcomes.clicked)
        ]
        # A checkout knows nothing of recommendations, so purchases name none.
        persuaded = [(visit, lists[visit, position]) for visit, position in np.argwhere(outcomes.persuaded)]
        for visit, item in [*np.argwhere(outcomes.bought_anyway), *persuaded]:
            events.append(event("purchase", visit, item, value=float(shop.prices[item])))
        self.client.send(events)


@contextmanager
def shop_sandbox(shop, **settings):
    """Start a butfor service with these settings for a shop, for the length of a `with` block."""
    with sandboxed(free_port(), **settings) as sandbox:
        yield ShopSandbox(shop, sandbox)
