"""What someone reorders anyway is not credited to showing it."""

import numpy as np

from butfor.times import DAY
from tests.support import logs, shoppers

USERS = 200


def test_a_staple_leads_by_outcome_and_not_by_what_showing_causes(organic_shop):
    """On each visit a user buys their staple whatever is shown, and any tenth item only if it is."""
    rng, lists, sales = np.random.default_rng(0), [], []
    for day in range(1, 9):
        for user in range(USERS):
            staple, shown = shoppers.staple(user), [f"i{n}" for n in rng.permutation(shoppers.ITEMS)[:30]]
            columns = {"mode": "slate", "eligible": shoppers.ITEMS, "catalogue_revision": 2}
            lists.append(row := logs.recommendation(f"u{user}", shown, day * DAY, explored=shown, **columns))
            bought = {staple, *(item for item in shown if item.endswith("0") and rng.random() < 0.3)}
            at = row["timestamp"] + 1
            sales += [logs.event(f"u{user}", "purchase", item, at, received_at=at) for item in sorted(bought)]
    logs.store(organic_shop, lists, sales)
    organic_shop.run("train", "--no-promote")

    def share_with_their_staple(objective):
        rows = organic_shop.csv("recommend", "--model", 2, "--k", 3, "--objective", objective)
        return sum(item == shoppers.staple(int(user[1:])) for user, item in rows["user_id", "item_id"].rows()) / USERS

    assert share_with_their_staple("outcome") > 0.9
    assert share_with_their_staple("incremental") < 0.2
