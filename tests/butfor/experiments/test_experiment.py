import subprocess
import sys
from dataclasses import replace

import pytest

from butfor.log.person import Person
from butfor.reports.experiments import Variant
from tests.support.guests import experiment

ARMS = """
import hashlib
from butfor.experiments.experiment import Experiment
from butfor.log.person import Person
experiments = [Experiment(name="e", salt=salt, holdout=0.5, goal_events=[], started_at=0) for salt in "ab"]
arms = [[each.arm_of(Person([str(n)])) for n in range(1, 100_001)] for each in experiments]
print(hashlib.sha256(str(arms).encode()).hexdigest())
print(arms[0].count("holdout"), sum(a == b for a, b in zip(*arms)))
"""


def test_arms_are_the_same_in_every_process_and_independent_between_experiments():
    [output] = {subprocess.check_output([sys.executable, "-c", ARMS], env={"PYTHONHASHSEED": seed}) for seed in "12"}
    _, held_out, agreeing = output.split()
    assert abs(int(held_out) - 50_000) < 600
    assert abs(int(agreeing) - 50_000) < 600


def test_a_ramp_moves_nobody_and_the_traffic_is_independent_of_the_arm():
    people = [Person([str(n)]) for n in range(20_000)]
    design = {"holdout": 0.2, "variants": [Variant(name="next", share=0.3)]}
    tenth, half = ([experiment(traffic=t, **design).arm_of(each) for each in people] for t in (0.1, 0.5))
    assert all(before in (None, after) for before, after in zip(tenth, half, strict=True))
    shares = [tenth.count(arm) / len(people) for arm in ("holdout", "next", "model")]
    assert shares == pytest.approx([0.02, 0.03, 0.05], abs=0.004)


def test_the_earliest_id_to_have_asked_in_the_experiment_decides_unless_there_is_an_enrolment():
    running = replace(experiment(holdout=0.5, traffic=0.5), started_at=10)
    for n in range(50):
        ids = [f"user {n}", f"old {n}", f"fresh {n}", f"fresher {n}"]
        assert running.arm_of(Person(ids, [0, 5, 20, 30])) == running.arm_of(Person([ids[2]]))
        assert running.arm_of(Person(ids, [0, 5, 0, 0])) == running.arm_of(Person([ids[0]]))
        assert running.arm_of(Person(ids, [0, 5, 20, 30], {"e": (25, ids[3], "holdout")})) == "holdout"
