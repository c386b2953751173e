"""A market's visits as butfor sees them: its files of items and past events, and live calls to the service.

Only a few of a market's members are used, so that another simulator can stand in for it: `items`, `price`,
`attributes` and `respond`, and of its visits `user`, `viewed` and `on_page`.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from butfor.arrays import Ints
from butfor.times import DAY, SECOND, now, rfc3339
from butfor_cli.demo.client import LocalClient
from butfor_cli.demo.market import K, Market, Visits

AT_ONCE = 1000  # visits whose events are sent together
PAST_DAYS = 28
VIEW_GAP = SECOND  # between the views of one visit
ACTION_GAP = SECOND // 1000  # between the clicks on a list and the order, so that all fall inside a short window


@dataclass(frozen=True)
class ServedLists:
    """What the service gave some visits."""

    lists: Ints  # [visits, K] item numbers, with −1 in empty places
    answers: list[dict[str, Any]]  # whole, as `LocalClient.post` returns them


def catalogue(market: Market) -> pl.DataFrame:
    """Return a market's items as the rows of an items file. The id of item number 7 is `i7`."""
    item_ids = [f"i{item}" for item in range(market.items)]
    return pl.DataFrame({"item_id": item_ids, "value": market.price, **market.attributes()})


def past_events(market: Market, visits: Visits) -> pl.DataFrame:
    """Play these visits with no list, and return their views and purchases as the rows of an events file.

    The visits are spread evenly, in their order, over PAST_DAYS that ended a day ago.
    """
    _, buyers, bought = market.respond(visits, np.full((len(visits), K), -1))
    ends = now() - DAY - np.linspace(PAST_DAYS * DAY, 0, len(visits)).astype(int)
    events = _views(visits, ends) + _purchases(market, visits, buyers=buyers, items=bought, times=ends)
    return pl.DataFrame(events, infer_schema_length=None).sort("timestamp", maintain_order=True)


class Visitors:
    """A market's customers, who visit a running service over HTTP."""

    def __init__(self, market: Market, client: LocalClient) -> None:
        self.market = market
        self.client = client

    def visit(self, visits: Visits, **request: object) -> ServedLists:
        """Play whole visits: send the views, ask for lists, and send the clicks and purchases that follow.

        `request` adds fields to every request for a list.
        """
        parts = []
        for first in range(0, len(visits), AT_ONCE):
            some = visits[first : first + AT_ONCE]
            self.send_views(some)
            served = self.ask(some, **request)
            self.send_responses(some, served)
            parts.append(served)
        answers = [answer for part in parts for answer in part.answers]
        return ServedLists(np.concatenate([part.lists for part in parts]), answers)

    def send_views(self, visits: Visits) -> None:
        """Send what each visitor has just viewed, as `click` events that name no list."""
        self.client.send(_views(visits, np.full(len(visits), now())))

    def ask(self, visits: Visits, **request: object) -> ServedLists:
        """Ask for K items for each visit, with the item on the page as its `basket`, and any fields of `request`."""
        bodies = [
            {"user_id": f"u{user}", "k": K} | ({"basket": [f"i{item}"]} if item >= 0 else {}) | request
            for user, item in zip(visits.user.tolist(), visits.on_page.tolist(), strict=True)
        ]
        answers = self.client.post("/v1/recommendations", bodies)
        lists = np.full((len(visits), K), -1)
        for row, answer in zip(lists, answers, strict=True):
            row[: len(answer["items"])] = [int(item["item_id"][1:]) for item in answer["items"]]
        return ServedLists(lists, answers)

    def send_responses(self, visits: Visits, served: ServedLists | None = None) -> None:
        """Draw what the visitors click and buy, and send it dated just after their lists. None means no lists.

        A click names its list. A purchase does not, since a checkout knows nothing of recommendations.
        """
        if served is None:
            served = ServedLists(np.full((len(visits), K), -1), [{"answered_at": now()}] * len(visits))
        clicked, buyers, bought = self.market.respond(visits, served.lists)
        shown_at = np.array([answer["answered_at"] for answer in served.answers])
        clicks = [
            _event("click", user=visits.user[row], item=served.lists[row, place], at=shown_at[row] + place * ACTION_GAP)
            | {"recommendation_id": served.answers[row]["recommendation_id"]}
            for row, place in np.argwhere(clicked)
        ]
        purchases = _purchases(self.market, visits, buyers=buyers, items=bought, times=shown_at + K * ACTION_GAP)
        self.client.send(clicks + purchases)


def _views(visits: Visits, ends: Ints) -> list[dict[str, Any]]:
    """Return the events of the visits' views, one after another up to shortly before each visit's time in `ends`."""
    is_view = visits.viewed >= 0
    starts = ends - VIEW_GAP * is_view.sum(axis=1)
    return [
        _event("click", user=visits.user[row], item=visits.viewed[row, place], at=starts[row] + place * VIEW_GAP)
        for row, place in np.argwhere(is_view)
    ]


def _purchases(market: Market, visits: Visits, *, buyers: Ints, items: Ints, times: Ints) -> list[dict[str, Any]]:
    """Return the events of purchases, as one order for each visit. `buyers` are rows of `visits` and of `times`."""
    batch = uuid.uuid4().hex[:12]
    return [
        _event("purchase", user=visits.user[row], item=item, at=times[row])
        | {"value": float(market.price[item]), "order_id": f"{batch}-{row}"}
        for row, item in zip(buyers, items, strict=True)
    ]


def _event(type_: str, *, user: int, item: int, at: int) -> dict[str, Any]:
    """Return the fields that every event has."""
    return {"type": type_, "user_id": f"u{user}", "item_id": f"i{item}", "timestamp": rfc3339(int(at))}
