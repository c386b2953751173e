import subprocess
import sys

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
