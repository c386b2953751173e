"""The plain form of a history, serving's SQL and training's arrays agree, on random people."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from butfor.catalogue.loading import load_catalogue
from butfor.log.event import IMPORT, HistoryEvent
from butfor.log.history import CLOCK_SLACK, HISTORY_LENGTH, LASTING, HistoryTypes, event_of, history_of
from butfor.log.lookups import parse_events, read_people
from butfor.log.reader import LogReader
from butfor.times import DAY, MINUTE, now
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.reading import read_dataset
from tests.support import logs

TYPES = HistoryTypes(["click"], ["purchase"])
ITEMS = ["a", "b", "c", "d"]
ALIASES = {"a-red": "a", "b-small": "b"}
SHORT = [1, 5, 20, 40, 40, 60, 60, 80, 80, 120]
LONG = [HISTORY_LENGTH - 1, HISTORY_LENGTH, HISTORY_LENGTH + 1, HISTORY_LENGTH + LASTING, 2 * HISTORY_LENGTH]
FILE_COLUMNS = "event_id", "user_id", "type", "item_id", "timestamp", "value", "order_id"


class Shopper(NamedTuple):
    user_id: str
    live: list  # rows of feedback and of the webhook
    imported: list
    irregular: int  # how many rows are refunds, copies or from a fast clock


def draw_shopper(rng, user_id, length, irregular_share):
    """`length` events on items, at distinct times, among others that no history holds."""
    live, imported, purchases, irregular = [], [], [], 0
    at = now() - 9 * DAY

    def add(rows, type_, item_id, **more):
        nonlocal at
        at += int(rng.integers(1, 2 * MINUTE))
        sent_as = f"cookie {user_id}" if rng.random() < 0.2 else user_id
        fields = {"received_at": at, "value": None, "order_id": None} | more
        rows.append(logs.event(sent_as, type_, item_id, at, **fields))
        return rows[-1]

    for number in range(length):
        rows, item_id = imported if rng.random() < 0.3 else live, str(rng.choice([*ITEMS, *ALIASES]))
        type_ = str(rng.choice(["view", "View", "Click", "purchase"], p=[0.4, 0.3, 0.2, 0.1]))
        if type_ == "purchase":
            order_id = f"{user_id} {'live' if rows is live else 'imported'} {number // 20}"
            purchases.append(row := add(rows, type_, item_id, value=10.0, order_id=order_id))
            row["by_webhook"] = rows is live or None
        else:
            row = add(rows, type_, item_id)
        if rng.random() < 0.05:
            add(live, *[("Rendered", item_id), ("search", None)][rng.integers(2)])
        if rng.random() >= irregular_share:
            continue
        irregular += 1
        kind = rng.integers(3)
        if kind == 0 and purchases:
            bought = purchases[-1 - rng.integers(min(len(purchases), 10))]  # recent; the last test has an old one
            refunded = [bought["item_id"], None][rng.integers(2)]
            add(live, "refund", refunded, value=float(rng.choice([-4, -10, -30])), order_id=bought["order_id"])
        elif kind == 1 and rows is live:
            meant = ALIASES.get(item_id, item_id)
            imported.append(row | {"event_id": f"copy {row['event_id']}", "type": type_.upper(), "item_id": meant})
        else:
            add(live, "view", item_id)["timestamp"] += int(rng.choice([CLOCK_SLACK, CLOCK_SLACK + 1, 400 * DAY]))
    return Shopper(user_id, live, imported, irregular)


def plain_events(shopper):
    arrival = now()
    imported = [
        HistoryEvent(
            *map(row.get, ("timestamp", "type", "item_id", "order_id", "value")), arrival, IMPORT, row["event_id"]
        )
        for row in shopper.imported
    ]
    return [*filter(None, map(event_of, shopper.live)), *imported]


def comparable(history):
    """Times, types and items. Training shuffles the consecutive lines of an order on purpose, so those are sorted."""
    rows = []
    for _, run in groupby(history, lambda event: event.order_id or event):
        step = list(run)
        contents = sorted((event.type.lower(), event.item_id) for event in step)
        rows += zip((event.timestamp for event in step), contents, strict=True)
    return rows


def in_every_form(butfor, shoppers):
    """For each shopper, their history in plain Python, as it is served, and as it is trained on."""
    butfor.load("items", "item_id,alias_ids\na,a-red\nb,b-small\nc,\nd,\n")
    links = [logs.link(f"cookie {shopper.user_id}", shopper.user_id, now() - 10 * DAY) for shopper in shoppers]
    logs.store(butfor, events=[row for shopper in shoppers for row in shopper.live], links=links)
    imported = [row for shopper in shoppers for row in shopper.imported]
    butfor.load("events", pl.DataFrame(imported, infer_schema_length=None).select(FILE_COLUMNS))

    at, user_ids = now(), [shopper.user_id for shopper in shoppers]
    with butfor.opened() as (settings, database), database.read() as connection:
        catalogue = load_catalogue(connection)
        people = read_people(connection, [(user_id, at) for user_id in user_ids], TYPES)
        dataset = read_dataset(LogReader(connection, at), settings)[0]
    assert len(catalogue.aliases) == len(ALIASES)
    past = PastEvents(dataset, TYPES.goals, at)
    trained = past.histories(past.timeline.cuts_before(dataset.users.find(user_ids), np.full(len(user_ids), at)))

    for shopper, stored, in_training in zip(shoppers, people, trained, strict=True):
        fetched = [event for of_id in stored.events for event in parse_events(of_id)]
        forms = history_of(plain_events(shopper), TYPES, catalogue), history_of(fetched, TYPES, catalogue), in_training
        yield shopper, [comparable(form) for form in forms]


def test_all_forms_give_the_same_history(either):
    rng = np.random.default_rng(0)
    shoppers = [draw_shopper(rng, f"short {n}", length, 0.3) for n, length in enumerate(SHORT * 3)]
    shoppers += [draw_shopper(rng, f"long {n}", length, 0) for n, length in enumerate(LONG)]
    lengths = []
    for shopper, (plain, served, trained) in in_every_form(either, shoppers):
        assert plain == served == trained, shopper.user_id
        lengths.append(len(plain))
    assert max(lengths) == HISTORY_LENGTH + LASTING


def test_over_the_length_irregular_events_shift_only_the_oldest_end(either):
    rng = np.random.default_rng(1)
    shoppers = [draw_shopper(rng, f"u{n}", length, 0.03) for n, length in enumerate(LONG)]
    for shopper, (plain, served, trained) in in_every_form(either, shoppers):
        agreed = HISTORY_LENGTH - 2 * shopper.irregular
        assert 0.8 * HISTORY_LENGTH < agreed < HISTORY_LENGTH
        assert plain[-agreed:] == served[-agreed:] == trained[-agreed:], shopper.user_id


def test_the_refund_of_a_purchase_that_has_left_the_history_is_where_the_forms_differ(butfor):
    """Serving no longer sees the refund's order, and takes back the item's latest purchase instead."""
    done = [("purchase", "a", {"order_id": "old", "value": 10.0}), *[("click", "b", {})] * (HISTORY_LENGTH + LASTING)]
    done += [
        ("purchase", "a", {"order_id": "new", "value": 10.0}),
        ("refund", "a", {"order_id": "old", "value": -10.0}),
    ]
    start, blank = now() - DAY, {"value": None, "order_id": None}
    rows = [logs.event("u", type_, item, start + n, **blank | more) for n, (type_, item, more) in enumerate(done)]
    [(_, (plain, served, trained))] = in_every_form(butfor, [Shopper("u", rows[1:], rows[:1], 1)])
    assert [form[-1][1] for form in (plain, served, trained)] == [("click", "b"), ("click", "b"), ("purchase", "a")]
