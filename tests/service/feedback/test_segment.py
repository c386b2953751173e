"""The webhook for Segment and RudderStack."""

import json

import pytest

from tests.support.butfor import Butfor
from tests.support.files import EXPORTS, events, net_by_order

COLUMNS = "event_id", "user_id", "anonymous_id", "type", "item_id", "value", "order_id", "timestamp"


def track(number, event, **properties):
    sent = {"messageId": f"c{number}", "userId": 5, "timestamp": "2026-05-12T10:00:00Z", "context": {"ip": None}}
    return {"type": "track", "event": event, "properties": properties, **sent}


LINES = [{"product_id": 1, "price": "19", "quantity": 1}, {"sku": "B", "price": 3, "quantity": 2}]
CALLS = [
    *map(json.loads, (EXPORTS / "segment_track.jsonl").read_text().splitlines()),
    {"type": "identify", "messageId": "i", "userId": "5", "anonymousId": "c", "traits": {"name": "x"}},
    {"type": "page", "messageId": "p", "anonymousId": "d", "userId": "", "properties": {"sku": ["odd"]}},
    track(1, "Product List Viewed", products=LINES),
    track(2, "Product Added", product_id="A", price=5, recommendation_id="r"),
    track(3, "Order Completed", order_id=9, total=27.5, revenue=25, subtotal=22.5, products=LINES),
    track(4, "Order Refunded", order_id=9, total=4, products=[{"product_id": 1, "quantity": 1}]),
    track(5, "Order Completed", order_id="totals", revenue=8, products=[]),
    track(6, "Newsletter Opened", value="high"),
]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    butfor = Butfor(tmp_path_factory.mktemp("segment"), api_key="api key 0123456789", admin_key="admin key 0123456789")
    with butfor.serve() as service:
        service.http.headers["Authorization"] = "Bearer api key 0123456789"
        yield service


def test_calls_singly_or_in_batches_come_to_what_a_file_of_them_does_and_count_once(service, butfor):
    assert [service.post("/v1/segment", call, 202)["accepted"] for call in CALLS] == [1, 2, 0, 0, 0, 1, 2, 1, 1, 0]
    for batch in CALLS, {"batch": CALLS}:
        assert service.post("/v1/segment", batch, 202) == {"accepted": 8}
    butfor.load("events", "\n".join(map(json.dumps, CALLS)))
    theirs = [row for row in events(service.butfor, *COLUMNS) if row[1] != "twice"]
    assert theirs == events(butfor, *COLUMNS)
    assert net_by_order(butfor) == {"o1": 55, "9": 18.5, "totals": 8}
    assert (
        {*service.butfor.export("links")["anonymous_id"]} == {*butfor.export("links")["anonymous_id"]} == {"a-1", "c"}
    )


def test_an_order_that_also_came_as_feedback_counts_once(service):
    service.feedback({"user_id": "twice", "type": "purchase", "item_id": "1", "value": 19, "order_id": "both"})
    service.post("/v1/segment", track(7, "Order Completed", order_id="both", products=LINES) | {"userId": "twice"}, 202)
    assert net_by_order(service.butfor)["both"] == 25


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (track(8, "Order Completed", products=[{"sku": "A", "price": "NaN"}]), "price"),
        (track(8, "Product Viewed", product_id="A") | {"userId": None}, "userId"),
        (track(8, "Product Viewed", product_id="A\0"), "product_id"),
        (track(8, "Order Completed", products=[{"sku": "A"}] * 6000), "10000 events"),
    ],
    ids=["price", "nobody", "nul", "too many"],
)
def test_a_bad_call_is_refused_naming_its_field(service, call, field):
    assert field in json.dumps(service.post("/v1/segment", [call, call], 422))


def test_it_takes_a_key(service):
    assert service.http.post("/v1/segment", json=CALLS, headers={"Authorization": "Bearer wrong"}).status_code == 401
