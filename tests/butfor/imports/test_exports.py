import json

import pytest

from butfor.times import MINUTE, now, rfc3339
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.files import items

KINDS = "items", "users", "impressions", "events"


def stocked(butfor):
    butfor.load("items", 'item_id,available,value,tags,size,code\na,no,1.5,"[""x"", 2]",19.9,007\n=b,yes,,,,-5\n')
    butfor.load("items", "item_id,alias_ids,blocked,attribute:blocked\nc,a1|a2,true,x\n")
    butfor.load("users", "user_id,city,attribute:user_id\n@u,Köln,0.0000001\n")
    butfor.load("impressions", "user_id,item_id,reward\n@u,a,1\n@u,a,1\n@u,a1,0\n")
    butfor.load("impressions", "user_id,item_id,reward,timestamp,propensity\n@u,a,1,,\nv,=b,0,1433221332117001,0.1\n")
    shown = logs.recommendation("v", ["a", "=b"], explored=["a"], placement="home", model_version=2)
    events = [
        logs.event("v", "purchase", "a", shown["timestamp"] + 1, value=-3.5, order_id="7"),
        logs.event("v", "rendered", None, now()),
    ]
    logs.store(butfor, [shown], events)
    return butfor


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "parquet", "csv.gz"])
def test_an_export_imports_again_unchanged(either, tmp_path, extension):
    stocked(either)
    fresh = Butfor(tmp_path / "fresh")
    for kind in KINDS:
        before, file = either.export(kind), tmp_path / f"{kind}.{extension}"
        assert either.json("export", kind, file)["exported"] == before.height > 0
        for butfor in either, fresh, fresh:
            butfor.run("import", kind, file)
            assert butfor.export(kind).to_dicts() == before.to_dicts()


def test_a_later_export_adds_only_what_is_new(butfor, tmp_path):
    fresh, file = Butfor(tmp_path / "fresh"), tmp_path / "log.csv"
    stocked(butfor).run("export", "impressions", file)
    fresh.run("import", "impressions", file)
    butfor.load("impressions", "user_id,item_id,reward\n@u,a,1\n")
    logs.store(butfor, [logs.recommendation("w", ["a"]), logs.recommendation("pending", ["a"], MINUTE)])
    butfor.run("export", "impressions", file)
    assert fresh.json("import", "impressions", file)["imported"] == 2


def test_the_columns_are_the_contract_even_with_no_rows(butfor):
    assert butfor.run("export", "impressions", "-") == (
        "recommendation_id,timestamp,user_id,item_id,position,propensity,explored,source,placement,arm,model_version,reward\n"
    )
    assert butfor.run("export", "enrolments", "-") == "experiment,user_id,arm,enrolled_at\n"
    assert ".parquet" in butfor.refusal("export", "events", "events.xlsx")


def test_since_gives_what_has_arrived_whatever_its_date(either):
    def arrive(name):
        either.load("events", f"user_id,anonymous_id,item_id,timestamp\n{name},cookie {name},a,2020-01-01\n")
        either.load("impressions", f"user_id,item_id,reward,timestamp\n{name},a,1,2020-01-01\n")
        either.load("users", f"user_id,city\n{name},x\n")
        either.load("items", f"item_id,value\n{name},1\n")
        enrolment = {"user_id": name, "experiment": "e", "arm": "model", "enrolled_at": now()}
        event = logs.event(name, "click", "a", now() - MINUTE, received_at=now())
        logs.store(either, [logs.recommendation(name, ["a"], 0)], [event], enrolments=[enrolment])

    arrive("old")
    since = rfc3339(now())
    arrive("new")
    for kind, rows in {"events": 2, "impressions": 2, "users": 1, "items": 1, "links": 1, "enrolments": 1}.items():
        found = either.csv("export", kind, "-", "--since", since)
        assert found["item_id" if kind == "items" else "user_id"].to_list() == ["new"] * rows


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_items_with_attributes_of_their_own(butfor, tmp_path, extension):
    rows = [{"item_id": f"i{n:02}", f"a{n}": n, f"=b{n}": '=x, "y"\n z', f"c{n}": ["p"]} for n in range(40)]
    butfor.load("items", "\n".join(map(json.dumps, rows)))
    fresh, file = Butfor(tmp_path / "fresh"), tmp_path / f"items.{extension}"
    assert butfor.json("export", "items", file)["exported"] == fresh.json("import", "items", file)["added"] == 40
    assert items(fresh) == items(butfor)
    assert max(len(patch) for (patch,) in fresh.sql("SELECT patch FROM item_changes")) < 100
    if extension == "jsonl":
        assert len(json.loads(file.read_text().splitlines()[0])) == 6
    elif extension == "csv":
        assert ",=" not in file.read_text()
