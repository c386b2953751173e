"""Changes reach every worker while it serves."""

import pytest

from tests.support import logs
from tests.support.load import traffic
from tests.support.servers import eventually


def everywhere(service, check, **request):
    """Until 30 new connections in a row, which the workers share, get such an answer."""

    def once():
        body, headers = {"user_id": "u2", **request}, {"Connection": "close"}
        return check(service.http.post("/v1/recommendations", json=body, headers=headers).json())

    return eventually(lambda: all(once() for _ in range(30)))


def test_the_whole_loop(either):
    """Serve, take feedback, train again, and the new model goes live; then pause and roll back."""
    either.settings |= {"attribution_window": "2s"}
    logs.trained(either)
    with either.serve(workers=2) as service:
        answer = service.recommend("newcomer")
        click = {"user_id": "newcomer", "type": "click", "item_id": answer["items"][0]["item_id"]}
        service.feedback(click | {"recommendation_id": answer["recommendation_id"]})
        assert eventually(lambda: either.export("impressions").filter(user_id="newcomer")["reward"].sum()) == 1
        trained = either.json("train", "--method", "cause-prod-c", "--no-promote")
        assert trained["counts"]["users"] == logs.USERS + 1
        with traffic(service, 2) as seen:
            either.run("models", "promote", 2)
            everywhere(service, lambda a: a["model_version"] == 2)
            either.run("pause")
            everywhere(service, lambda a: (a["arm"], len(a["items"])) == ("baseline", 1), baseline=["i1"])
            either.run("resume")
            either.run("models", "rollback")
            everywhere(service, lambda a: a["model_version"] == 1)
        assert not seen.failures
        service.drained()
        stored = dict(either.sql("SELECT recommendation_id, model_version FROM recommendations"))
        assert all(stored[a["recommendation_id"]] == a["model_version"] for a in seen.answers)


@pytest.mark.parametrize("damage", ["truncated", "mismatched"])
def test_a_damaged_version_is_refused_and_the_old_one_serves_on(shop, damage):
    """Pitfall 15."""
    shop.run("train", "--method", "cause-avg", "--no-promote")
    good, bad = (
        shop.folder / "home/models" / shop.json("models", "show", v)["folder"] / "outcome.faiss" for v in (1, 2)
    )
    bad.write_bytes(bad.read_bytes()[:100] if damage == "truncated" else good.read_bytes())
    assert "version 2 is damaged" in shop.refusal("models", "promote", 2)
    with shop.serve() as service:
        with traffic(service, 2) as seen:
            shop.sql("UPDATE models SET replaced = 1 WHERE version = 2")
            shop.sql("UPDATE state SET active_model = 2, revision = revision + 1")
            eventually(lambda: service.metric("model_load_failures_total"))
            seen.more()
        assert not seen.failures
        assert shop.sql("SELECT DISTINCT model_version FROM recommendations") == [(1,)]
        if damage == "truncated":
            service.kill()
            assert service.start().recommend()["model_version"] == 1


def test_a_dead_worker_is_replaced_and_leaves_no_gauge_and_no_counter_falls(shop):
    """Pitfalls 19 and 20: the supervisor has loaded FAISS before it starts any worker."""
    shop.run("train", "--method", "cause-avg", "--no-promote")
    with shop.serve(workers=2) as service:
        shop.run("models", "promote", 2)
        everywhere(service, lambda a: a["model_version"] == 2)
        counted = service.metric("recommendations_total")
        for worker in service.worker_processes():
            worker.kill()
        eventually(lambda: service.log.count("startup complete") == 4, 60)
        assert (service.metric("model_version"), service.metric("recommendations_total")) == (2, counted)
        assert 0 < service.metric("model_age_seconds") < 600
        assert len(service.items()) == 10


def test_an_unavailable_item_appears_on_no_path(shop):
    """Pitfall 8."""
    shop.run("train", "--method", "cause-avg", "--no-promote")
    shop.run("models", "promote", 2)
    with shop.serve(explore="slate", epsilon=0.5) as service:
        gone = shop.csv("recommend", "--k", 1).filter(user_id="u2")["item_id"].item()
        service.post("/v1/items", {"items": [{"item_id": gone, "available": False}]})

        def check(**request):
            for _ in range(15):
                answer = service.recommend("u2", k=29, **request)
                assert (
                    len({item["item_id"] for item in answer["items"]} - {gone})
                    == answer["eligible"]
                    == 29 - ("similar_to" in request)
                )
            return answer

        assert min(i["propensity"] for _ in range(2) for i in check()["items"]) in (0.5 / 29, 0.5 + 0.5 / 29)
        check(similar_to="i1")
        shop.run("models", "rollback")
        everywhere(service, lambda a: a["model_version"] == 1)
        check()
        shop.run("pause")
        everywhere(service, lambda a: a["ranker"] == "popular")
        check()
        assert service.items(baseline=[gone, "i1"]) == ["i1"]


def test_upserts(either):
    """Pitfall 14, and a new item is ranked from its attributes at once."""
    either.load("users", "user_id,club\n" + "".join(f"u{n},{'ab'[n % 2]}\n" for n in range(logs.USERS)))
    logs.trained(either)
    with either.serve(epsilon=0) as service:
        twice = [
            {"item_id": "new", "value": 5, "attributes": {"side": "odd", "tags": ["a"], "size": 1}},
            {"item_id": "new", "attributes": {"side": "even"}},
        ]
        assert service.post("/v1/items", {"items": [*twice, {"item_id": "bare"}]}) == {"upserted": 3}
        service.post("/v1/items", {"items": [{"item_id": "new", "attributes": {"size": None}}]})
        row = either.export("items").filter(item_id="new").row(0, named=True)
        assert (row["value"], row["side"], row["tags"], row.get("size")) == (5, "even", '["a"]', None)
        assert service.items("u2", candidates=["new", "bare", "i1"]) == ["new", "bare", "i1"]
        assert service.items("u3", candidates=["new", "bare", "i1"]) == ["i1", "bare", "new"]
        assert service.items(filter={"tags": ["a", "b"]}) == ["new"]

        service.post(
            "/v1/users",
            {"users": [{"user_id": "x", "attributes": {"club": "a"}}, {"user_id": "x", "attributes": {"club": "b"}}]},
        )
        assert logs.evens(service.items("x", k=5, exclude=["new", "bare"])) == 0

        either.load("items", "item_id\ni1\ni2\n", "--snapshot")
        everywhere(service, lambda a: a["eligible"] == 2)
