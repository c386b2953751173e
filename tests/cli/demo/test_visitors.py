import numpy as np
import polars as pl
import pytest

from butfor.errors import ButforError
from butfor.log.reader import LogReader
from butfor.times import now
from butfor_cli.demo.market import K, Market
from butfor_cli.demo.sandbox import sandboxed
from butfor_cli.demo.visitors import Visitors, catalogue, past_events
from butfor_cli.demo.worlds import WORLDS
from tests.support.servers import free_port


def test_past_visits_are_views_in_their_order_and_then_one_order():
    market = Market(WORLDS["demo"], seed=0)
    visits = market.visits(np.arange(50))
    events = past_events(market, visits)

    for user, viewed in zip(visits.user, visits.viewed, strict=True):
        own = events.filter(user_id=f"u{user}")
        views = [f"i{item}" for item in viewed if item >= 0]
        assert own["item_id"].to_list()[: len(views)] == views
        assert own["type"].to_list() == ["click"] * len(views) + ["purchase"] * (len(own) - len(views))
    orders = events.filter(type="purchase")
    assert orders["order_id"].n_unique() == orders["user_id"].n_unique() > 10


def test_the_service_credits_each_list_with_its_visitors_clicks_and_not_with_their_views():
    market = Market(WORLDS["demo"], seed=0)
    visits = market.visits(np.arange(300))
    with sandboxed(free_port(), attribution_window="3s", reward_events="click") as sandbox:
        sandbox.import_rows("items", catalogue(market))
        sandbox.wait_until_serving()
        served = Visitors(market, sandbox.client).visit(visits)
        sandbox.wait_out_window()
        with sandbox.database.read() as connection:
            shown = pl.concat(LogReader(connection, now()).served_impressions(sandbox.settings.reward_rule))
        with pytest.raises(ButforError, match="answered 422"):
            sandbox.client.post("/v1/recommendations", [{"user_id": "u1", "k": -1}])

    twin = Market(WORLDS["demo"], seed=0)
    clicks, _, _ = twin.respond(twin.visits(np.arange(300)), served.lists)
    assert len(shown) == 300 * K
    assert (served.lists != visits.on_page[:, None]).all()
    clicked = {(f"u{row}", f"i{served.lists[row, place]}") for row, place in np.argwhere(clicks)}
    assert set(shown.filter(reward=1)["user_id", "item_id"].rows()) == clicked != set()
