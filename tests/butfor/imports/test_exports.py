import pytest

from butfor.times import MINUTE, now
from tests.support import logs
from tests.support.butfor import Butfor

KINDS = "items", "users", "impressions", "events"


def stocked(butfor):
    butfor.load("items", 'item_id,available,value,tags,size,code\na,no,1.5,"[""x"", 2]",19.9,007\n=b,yes,,,,-5\n')
    butfor.load("users", "user_id,city,attribute:user_id\n@u,Köln,0.0000001\n")
    butfor.load("impressions", "user_id,item_id,reward\n@u,a,1\n@u,a,1\n")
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
