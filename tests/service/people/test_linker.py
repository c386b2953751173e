"""Guests who log in, through the service."""

import time

import pytest

from butfor_cli.demo.client import LocalClient
from tests.support import logs
from tests.support.logs import clicks
from tests.support.servers import eventually

GUESTS = range(40)


def arms(service, body):
    """The arm that each guest is served as."""
    answers = LocalClient(service.port).post("/v1/recommendations", list(map(body, GUESTS)))
    return [answer["arm"] for answer in answers]


def guest(n, device="c"):
    return {"anonymous_id": f"{device}{n}"}


def customer(n):
    return {"user_id": f"customer {n}"}


def both(n, device="c"):
    return guest(n, device) | customer(n)


@pytest.mark.parametrize("kept_in", ["sqlite", "postgres", "redis"])
def test_a_person_keeps_their_arm_and_history_under_every_id(request, kept_in):
    butfor = (
        logs.trained(request.getfixturevalue("on_postgres"))
        if kept_in == "postgres"
        else request.getfixturevalue("shop")
    )
    if kept_in == "redis":
        butfor.settings["redis_url"] = request.getfixturevalue("redis").url
    with butfor.serve(workers=2 if kept_in == "redis" else 1, epsilon=0, default_arm="baseline") as service:
        butfor.run("experiment", "start", "e", "--holdout", 0.5, "--traffic", 0.7, "--placement", "home")
        eventually(
            lambda: len(set(arms(service, lambda n: guest(n, "trial") | {"placement": "home", "test": True}))) == 3
        )
        time.sleep(0.5)  # for every worker

        def at_home(body, *more):
            return arms(service, lambda n: body(n, *more) | {"placement": "home"})

        first, on_phones = at_home(guest), at_home(guest, "phone")
        assert at_home(both) == at_home(customer) == at_home(guest) == first != on_phones
        service.feedback(*(both(n, "phone") | {"type": "login"} for n in GUESTS))
        earliest = [phone if arm == "baseline" else arm for arm, phone in zip(first, on_phones, strict=True)]
        assert at_home(customer) == at_home(guest, "phone") == at_home(both, "tablet") == earliest
        lift = butfor.json("lift")
        assert sum(arm["pending"] for arm in lift["arms"].values()) == len(GUESTS) - earliest.count("baseline")
        assert (
            lift["crossed"] >= sum({*pair} == {"model", "holdout"} for pair in zip(first, on_phones, strict=True)) > 0
        )
        service.post("/v1/experiments/e/stop", {})
        butfor.run("experiment", "start", "all", "--aa")
        service.post("/v1/experiments/all/stop", {"keep": "model"})
        eventually(lambda: set(arms(service, guest)) == {"model"})

        service.feedback(*clicks(None, 0, 2, 4, anonymous_id="pc"), *clicks("bob", 1, 3, 5))
        assert service.items("ann") == service.items("stranger")
        assert logs.evens(service.items("ann", anonymous_id="pc", k=5, test=True)) == 5
        assert service.items("ann") == service.items("stranger")
        assert logs.evens(service.items("ann", anonymous_id="pc", k=5)) == 5
        assert logs.evens(service.items("bob", anonymous_id="pc", k=5)) == 0
        assert sorted(service.items("ann", only_seen=["click"])) == ["i0", "i2", "i4"]

        assert [service.http.delete("/v1/links/pc").status_code for _ in range(2)] == [204, 404]
        assert service.items("ann") == service.items("stranger") != service.items("pc")
        service.feedback({"user_id": "ann", "anonymous_id": "pc", "type": "login", "timestamp": "2020-01-01T00:00:00Z"})
        assert service.items("ann") == service.items("stranger") != service.items("ann", anonymous_id="pc")
        assert service.http.delete("/v1/users/phone0").status_code == 204
        assert not {"c0", "phone0", "tablet0", "customer 0"} & {*butfor.export("impressions")["user_id"]}


def test_links_outlast_an_outage_and_reach_another_replica(fragile, own_postgres, redis, tmp_path):
    fragile.run("experiment", "start", "e", "--holdout", 0.5)
    fragile.settings |= {"redis_url": redis.url, "patience": 1.5}
    with fragile.serve() as one, fragile.serve(home=tmp_path / "replica") as other:
        first = arms(one, guest)
        arms(other, lambda n: customer(n) | {"test": True})  # so that Redis holds them as strangers
        regulars = arms(one, regular := lambda n: {"user_id": f"regular {n}"})
        own_postgres.kill()
        assert arms(one, lambda n: guest(n, "fresh") | regular(n)) == regulars
        assert arms(one, both) == arms(other, customer) == first
        with redis.frozen():
            on_phones = arms(one, lambda n: guest(n, "phone"))
            assert arms(one, lambda n: both(n, "phone")) == on_phones != first
        own_postgres.start()
        for service in one, other:
            service.drained()
        assert fragile.export("links").height == 3 * len(GUESTS)
        eventually(lambda: arms(other, lambda n: guest(n, "phone")) == first)
    assert fragile.export("enrolments").sort("user_id")["user_id"].to_list() == sorted(
        f"{each}{n}" for n in GUESTS for each in ("c", "regular ")
    )


def test_one_of_the_two_ids_is_needed(service):
    for path, body, field in (
        ("/v1/recommendations", {"user_id": None}, "user_id"),
        ("/v1/recommendations", {"anonymous_id": ""}, "anonymous_id"),
        ("/v1/feedback", {"events": [{"type": "click"}]}, "events[0].user_id"),
    ):
        assert [fault["field"] for fault in service.post(path, body, 422)["errors"]] == [field]
