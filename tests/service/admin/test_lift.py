from butfor_cli.demo.client import LocalClient
from tests.support import logs
from tests.support.servers import eventually


def arms(answers):
    return [answer["arm"] for answer in answers]


def test_an_experiment_from_start_to_stop(either):
    either.load("items", logs.catalogue())
    with either.serve(workers=2) as service:

        def visit():
            bodies = [{"user_id": f"u{n}", "baseline": ["i1"]} for n in range(150)]
            return LocalClient(service.port).post("/v1/recommendations", bodies)

        either.run("experiment", "start", 'q"1', "--holdout", 0.3, "--baseline", 0.3, "--horizon", "1h")
        assert "one runs at a time" in either.refusal("experiment", "start", "other")
        eventually(lambda: len(set(arms(visit()))) == 3)
        answers = eventually(lambda: (first := visit()) and arms(first) == arms(visit()) and first)
        assert {(a["arm"], len(a["items"]), a["ranker"]) for a in answers} == {
            ("model", 10, "baseline"),
            ("baseline", 1, "baseline"),
            ("holdout", 0, None),
        }
        service.drained()
        enrolled = dict(either.export("enrolments").select("user_id", "arm").rows())
        assert enrolled == {f"u{n}": answer["arm"] for n, answer in enumerate(answers)}

        buyer = next(user for user in enrolled if enrolled[user] == "holdout")
        service.feedback({"user_id": buyer, "type": "purchase", "value": 20})
        lift = service.http.get("/v1/lift").json()
        assert sum(arm["pending"] for arm in lift["arms"].values()) == 150
        assert all(each["absolute"] is None and each["reason"] for each in lift["comparisons"])
        assert lift["provisional"][0]["absolute"] < 0

        either.sql(
            "UPDATE experiments SET horizon = (SELECT max(timestamp) FROM events) "
            "- (SELECT min(enrolled_at) FROM enrolments)"
        )
        eventually(lambda: service.metric("experiment_users", state="closed", experiment='q"1') == 150, 60)
        either.run("pause")
        either.run("resume")
        either.run("experiment", "stop")
        eventually(lambda: not service.http.get("/v1/lift").json()["running"])  # a worker may have a stored report
        lift = service.http.get("/v1/lift", params={"experiment": 'q"1'}).json()
        assert [arm["revenue"] for arm in lift["arms"].values()] == [0, 0, 20]
        assert lift["was_paused"]
        assert "paused" in either.run("lift")
        assert lift["comparisons"] == either.json("lift")["comparisons"]
        assert service.http.get("/v1/lift?experiment=none").status_code == 404

        either.run("experiment", "start", "same", "--aa", "--holdout", 0.5)
        eventually(
            lambda: (
                set(arms(visit())) == {"model"}
                and either.export("enrolments").filter(experiment="same")["arm"].n_unique() == 2
            )
        )
        assert [each["running"] for each in either.json("experiment", "list")] == [False, True]
