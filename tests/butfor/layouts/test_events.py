"""Each system's export of its orders or events imports rightly, with no flag."""

import json

import pytest

from tests.support.files import EXPORTS, events, net_by_order, shown

SHOPIFY = (
    "Name,Email,Financial Status,Subtotal,Total,Created at,Lineitem quantity,Lineitem price,Lineitem sku,"
    "Cancelled at,Refunded Amount,Lineitem discount,Id\n"
)
AT = "2026-05-11 09:55:16 -0400"


def load(butfor, name, *flags):
    return butfor.json("import", "events", EXPORTS / name, *flags)


def test_shopify(either):
    either.run("import", "items", EXPORTS / "shopify_products.csv")
    report = load(either, "shopify_orders.csv")
    assert (report["layout"], report["net_value"]) == ("shopify", 73)
    assert net_by_order(either) == {"#2001": 55, "#2002": 0, "#2003": 8, "#2004": 10}
    assert ("cy@example.com", "purchase", None, 8, "#2003") in events(either)
    assert ("guest:#2004", "purchase", "MUG-B", 10, "#2004") in events(either)
    assert shown(either) == ["clay-mug"]
    assert load(either, "shopify_orders.csv")["imported"] == 0


def test_shopifys_discounts_and_what_became_of_each_order(butfor):
    rows = [
        f"code,a,paid,45,50,{AT},2,10,A,,0,0,1",
        f"line,a,paid,18,18,{AT},1,10,A,,0,2,2",
        f"line,a,,,,{AT},1,10,B,,,0,",
        f"shipping too,a,refunded,10,15,{AT},1,10,A,,15,0,3",
        f"partly,a,partially_refunded,10,15,{AT},1,10,A,,4,0,4",
        f"voided,b,voided,10,10,{AT},1,10,A,{AT},0,0,5",
        f"on delivery,a,pending,10,10,{AT},1,10,A,,0,0,6",
        f"code,a,,,,{AT},1,30,B,,,0,",
    ]
    butfor.load("events", SHOPIFY + "\n".join(rows))
    assert net_by_order(butfor) == {"code": 45, "line": 18, "shipping too": 0, "partly": 6, "on delivery": 10}
    lines = events(butfor, "order_id", "item_id", "value")
    assert lines[:4] == [("code", "A", 18), ("code", "B", 27), ("line", "A", 8), ("line", "B", 10)]
    by_id = butfor.load("events", SHOPIFY + "\n".join(rows[1:3]), "--column", "order_id=Id", "--dry-run")
    assert [row["order_id"] for row in by_id["sample"]] == ["2", "2"]


def test_each_nights_export_adds_only_the_increase_in_an_orders_refunds(either):
    def export(refunded, status="paid"):
        return either.load("events", SHOPIFY + f"#1,a,{status},50,50,{AT},1,50,A,,{refunded},0,1\n")

    for refunded in 0, 10, 20, 30:
        export(refunded)
        assert net_by_order(either) == {"#1": 50 - refunded}
    assert export(20)["imported"] == 0
    export(15)  # an older one, out of turn
    either.run("imports", "undo", 2)
    either.run("imports", "undo", 3)
    assert net_by_order(either) == {"#1": 20}
    export(0, "voided")
    assert net_by_order(either) == {"#1": 0}


@pytest.mark.parametrize("step", [1, -1])
def test_overlapping_exports_in_one_import_give_each_order_as_it_ended(butfor, step):
    older = f"#1,a,paid,50,50,{AT},1,50,A,,0,0,1\n#2,a,paid,9,9,{AT},1,9,A,,0,0,2\n#3,a,paid,7,7,{AT},1,7,B,,0,0,3\n"
    newer = f"#1,a,partially_refunded,50,50,{AT},1,50,A,,12,0,1\n#2,a,voided,9,9,{AT},1,9,A,{AT},0,0,2\n"
    files = [butfor.file(SHOPIFY + rows, f"{n}.csv") for n, rows in enumerate([older, newer][::step])]
    assert butfor.json("import", "events", *files)["net_value"] == 45
    assert events(butfor, "order_id", "value") == [("#1", -12), ("#1", 50), ("#3", 7)]


def test_an_export_that_a_spreadsheet_saved_with_decimal_commas(butfor):
    rows = SHOPIFY.replace(",", ";") + f"#1;a;paid;1.200,50;1.210,50;{AT};1;1.250,50;A;;0,50;0;1\n"
    assert butfor.load("events", rows, "--decimal", "comma")["net_value"] == 1200


LINES = "name:Mug: blue|product_id:11|sku:mug|quantity:2|total:18.00", "name:Gone|product_id:0|sku:|quantity:1|total:5"
ORDERS = [(1, 7, "completed", 3), (2, 0, "processing", 0), (3, 7, "failed", 0), (4, 7, "refunded", 0)]
WOO = {
    "rest": json.dumps(
        [
            {
                "id": order,
                "status": status,
                "customer_id": customer,
                "date_created_gmt": "2026-05-11T10:00:00",
                "line_items": [
                    {"id": 1, "product_id": 11, "variation_id": 0, "quantity": 2, "total": "18.00"},
                    {"id": 2, "product_id": 0, "quantity": 1, "total": "5.00", "sku": None},
                ],
                "refunds": [{"total": "-1.00"}] * refunded,
            }
            for order, customer, status, refunded in ORDERS
        ]
    ),
    "webtoffee": "order_id,order_date,status,transaction_id,customer_id,billing_email,refund_items,"
    "line_item_1,line_item_2\n"
    + "".join(
        f"{order},2026-05-11 10:00:00,{status},tx,{customer},a@b.c,"
        f"{';'.join(['amount:1|reason:'] * refunded)},{','.join(LINES)}\n"
        for order, customer, status, refunded in ORDERS
    ),
    "skyverge": "order_id,date,status,refunded_total,customer_id,line_items\n"
    + "".join(
        f"{order},2026-05-11 10:00:00,{status},{refunded},{customer},id:1|{LINES[0]};id:2|{LINES[1]}\n"
        for order, customer, status, refunded in ORDERS
    ),
    "skyverge by line": "order_id,date,status,refunded_total,customer_id,"
    "item_id,item_product_id,item_sku,item_quantity,item_total\n"
    + "".join(
        f"{order},2026-05-11 10:00:00,wc-{status},{refunded},{customer},99,{line}\n"
        for order, customer, status, refunded in ORDERS
        for line in ("11,mug,2,18", "0,unknown_product,1,5")
    ),
    "algolplus": "Order Number,Order Status,Order Date,Customer User ID,Email (Billing),Order Refund Amount,SKU,Item #,"
    "Quantity (- Refund),Item Cost,Coupon Code\n"
    + "".join(
        f"{order},{status.title()},2026-05-11 10:00,{customer},a@b.c,{refunded},11,1,2,9,A\n"
        ",,,,,,,2,1,5,B\n,,,,,,,,,,C\n"
        for order, customer, status, refunded in ORDERS
    ),
}


@pytest.mark.parametrize("exporter", WOO)
def test_woocommerce(butfor, exporter):
    assert butfor.load("events", WOO[exporter])["layout"] == "woocommerce"
    assert net_by_order(butfor) == {"1": 20, "2": 23, "4": 0}
    assert events(butfor)[-2:] == [("guest:2", "purchase", "11", 18, "2"), ("guest:2", "purchase", None, 5, "2")]
    assert {str(time) for (time,) in events(butfor, "timestamp")} == {"2026-05-11 10:00:00+00:00"}


def test_units_that_an_exporter_took_off_the_lines_are_not_refunded_twice(butfor):
    header = (
        "Order Number,Order Status,Order Subtotal Amount,Cart Discount Amount,Order Refund Amount,"
        "SKU,Quantity (- Refund),Item Cost\n"
    )
    butfor.load("events", header + "1,Completed,40,4,18,A,1,18\n")
    assert events(butfor, "value") == [(-18,), (36,)]
    assert butfor.load("events", header + '2,Completed,"1,250.00",$50.00,$20.00,A,1,"1,250.00"\n')["net_value"] == 1180
    assert "'some'" in butfor.refusal("import", "events", butfor.file(header + "3,Completed,9,0,some,A,1,9\n"))


def test_magentos_grid_of_orders(butfor):
    rows = [
        "ID,Purchase Date,Grand Total (Base),Status,Customer Email,Subtotal,Total Refunded",
        '000000001,"Mar 4, 2026 5:09:00 PM","$1,305.00",Complete,a@b.c,"$1,300.00",$100.00',
        '000000002,"Mar 4, 2026 5:09:00 PM",$15.00,Canceled,a@b.c,$10.00,',
    ]
    butfor.load("events", "\n".join(rows))
    assert net_by_order(butfor) == {"000000001": 1200}


def test_ga4(butfor):
    report = load(butfor, "ga4_events.jsonl")
    assert (report["passed_over"], report["first_time"]) == (1, "2026-05-11T11:46:50Z")
    assert events(butfor, "type", "item_id", "value", "order_id") == [
        ("click", "MUG", None, None),
        ("purchase", "CLOTH", 25, "T1"),
        ("purchase", "MUG", 30, "T1"),
    ]
    assert events(butfor, "user_id", "anonymous_id")[0] == (None, "111.1778500000")


def test_ga4_unnested(butfor):
    butfor.settings["reward_events"] = "view_item,purchase"
    assert load(butfor, "ga4_unnested.csv")["net_value"] == 80
    assert events(butfor, "type", "item_id", "order_id") == [
        ("purchase", "CLOTH", "T2"),
        ("purchase", "CLOTH", None),
        ("purchase", "MUG", None),
        ("view_item", "MUG", None),
    ]
    assert butfor.export("links").rows()[0][:2] == ("222.1778500000", "c7")


def test_ga4s_refunds_lists_and_logins(butfor):
    def line(name, **more):
        return json.dumps({"event_name": name, "event_timestamp": 1778500000000000, "user_pseudo_id": "p", **more})

    rows = [
        line("view_item_list", items=[{"item_id": "A"}, {"item_id": "B"}]),
        line("login", user_id="u", items=[]),
        line("refund", ecommerce={"transaction_id": "T"}, items=[{"item_id": "A", "item_refund": 4}]),
        line("refund", ecommerce={"transaction_id": "T", "refund_value": 6}, items=[]),
    ]
    butfor.load("events", "\n".join(rows))
    assert events(butfor, "item_id", "value") == [("A", -4), (None, -6)]
    assert butfor.export("links").rows()[0][:2] == ("p", "u")


def test_ga4s_purchase_that_names_no_item_and_no_order_is_money_all_the_same(butfor):
    purchase = {"ecommerce": {"transaction_id": "(not set)"}, "items": [{"item_id": "(not set)", "item_revenue": 8}]}
    butfor.load("events", json.dumps({"event_name": "purchase", "user_pseudo_id": "p", **purchase}))
    assert events(butfor, "item_id", "order_id", "value") == [(None, None, 8)]


def test_a_price_matters_only_in_a_sale(butfor):
    call = {"userId": "u", "event": "Product Viewed", "properties": {"product_id": "A", "price": "Free"}}
    assert butfor.load("events", json.dumps(call))["imported"] == 1


def test_segment(butfor):
    load(butfor, "segment_track.jsonl")
    assert events(butfor, "event_id", "user_id", "anonymous_id", "type", "item_id", "value", "order_id") == [
        ("m1", None, "a-1", "click", "MUG", None, None),
        ("m2:1", "u7", "a-1", "purchase", "MUG", 30, "o1"),
        ("m2:2", "u7", "a-1", "purchase", "CLOTH", 25, "o1"),
    ]
    assert butfor.export("links").rows()[0][:2] == ("a-1", "u7")


def test_a_table_of_segments_warehouse(butfor):
    products = '"[{""product_id"": 1, ""price"": 30}, {""product_id"": 2, ""price"": 10}]"'
    header = "id,anonymous_id,user_id,event,event_text,order_id,revenue,products\n"
    butfor.load("events", header + f"m,a,u,order_completed,Order Completed,o,20,{products}\n")
    assert events(butfor) == [("u", "purchase", "1", 15, "o"), ("u", "purchase", "2", 5, "o")]


def test_personalize(butfor):
    report = load(butfor, "personalize_interactions.csv")
    assert (report["layout"], report["types"]["Purchase"]["count"]) == ("personalize", 2)


def test_gorse(butfor):
    line = {"FeedbackType": "like", "UserId": "u", "ItemId": "A", "Value": -1, "Timestamp": "0001-01-01T00:00:00Z"}
    butfor.load("events", json.dumps(line))
    assert events(butfor) == [("u", "like", "A", None, None)]


def test_online_retail(butfor):
    assert load(butfor, "online_retail.csv", "--integer-ids")["net_value"] == 9
    assert events(butfor) == [
        ("12001", "purchase", "80001A", 15.3, "700001"),
        ("12001", "refund", "80001A", -15.3, "C700003"),
        ("guest:700002", "purchase", "80002", 9, "700002"),
    ]
    assert [f"{time:%d %H:%M}" for (time,) in events(butfor, "timestamp")] == ["01 08:26", "01 09:00", "02 09:41"]


def test_what_is_assumed_is_said(butfor):
    notes = butfor.call("import", "events", EXPORTS / "hm_transactions.csv").err
    assert "assumed to be clicks" in notes
    assert {time.year for (time,) in events(butfor, "timestamp")} == {2020}
    assert load(butfor, "hm_transactions.csv", "--type", "purchase")["net_value"] == 0.08
    assert "time of this import" in butfor.call("import", "events", butfor.file("user,item\nu,a\n")).err


def test_a_list_of_events_in_each_row(butfor):
    paths = "user_id=session", "item_id=events.aid", "timestamp=events.ts", "type=events.type"
    load(butfor, "otto_sessions.jsonl", *(f"--column={path}" for path in paths))
    assert events(butfor, "user_id", "item_id", "type") == [
        ("1", "10", "clicks"),
        ("1", "10", "orders"),
        ("2", "11", "carts"),
    ]


@pytest.mark.parametrize("path", ["spark_events.parquet", "spark_events.parquet/*", "spark_*/**/*.parquet"])
def test_a_folder_of_parts_with_the_type_in_its_folders_names(butfor, path):
    load(butfor, path)
    assert events(butfor, "user_id", "type") == [("u1", "click"), ("u2", "purchase")]
