import subprocess
import sys

import numpy as np

from butfor_cli.demo.visitors import Visitors
from tests.support import logs
from tests.support.servers import eventually

ARMS = """
import hashlib
from butfor.experiments.experiment import Experiment
experiments = [Experiment("e", salt, 0.5, 0, False, "[]", 1, 1, 0) for salt in "ab"]
arms = [[each.arm_of(str(n)) for n in range(1, 100_001)] for each in experiments]
print(hashlib.sha256(str(arms).encode()).hexdigest())
print(arms[0].count("holdout"), sum(a == b for a, b in zip(*arms)))
"""


def test_arms_are_the_same_in_every_process_and_independent_between_experiments():
    """Pitfall 3."""
    [output] = {subprocess.check_output([sys.executable, "-c", ARMS], env={"PYTHONHASHSEED": seed}) for seed in "12"}
    _, held_out, agreeing = output.split()
    assert abs(int(held_out) - 50_000) < 600
    assert abs(int(agreeing) - 50_000) < 600


def arms(answers):
    return [answer["arm"] for answer in answers]


def test_an_experiment_from_start_to_stop(either):
    """Pitfall 6 too."""
    either.load("items", logs.catalogue())
    with either.serve(workers=2) as service:

        def visit():
            bodies = [{"user_id": f"u{n}", "baseline": ["i1"]} for n in range(150)]
            return Visitors(None, service.port).post("/v1/recommendations", bodies)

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


def test_noise_earns_no_weight_and_ranked_does_no_better_than_explored(butfor):
    """Each click is also an event, which would give its own label away if it were left in."""
    butfor.settings |= {"attribution_window": "1h", "explore": "slate", "epsilon": 0.7}
    butfor.load("items", logs.catalogue(200))
    rng, users = np.random.default_rng(0), [f"u{n % 500}" for n in range(2000)]
    with butfor.serve() as service:
        answers = Visitors(None, service.port).post("/v1/recommendations", [{"user_id": user} for user in users])
        clicks = [
            {
                "user_id": user,
                "type": "click",
                "item_id": item["item_id"],
                "recommendation_id": answer["recommendation_id"],
            }
            for user, answer in zip(users, answers, strict=True)
            for item in answer["items"]
            if rng.random() < 0.2
        ]
        service.feedback(*clicks)
        service.drained()
    for table in "recommendations", "events":
        butfor.sql(f"UPDATE {table} SET timestamp = timestamp - 7200000000")
    butfor.run("train")
    model = butfor.json("models", "show", 1)
    assert abs(model["metrics"]["auc"] - 0.5) < 0.08
    assert max(map(abs, model["signals"].values())) < 0.12
    assert abs(butfor.json("lift")["exploration"]["difference"]["estimate"]) < 0.03
