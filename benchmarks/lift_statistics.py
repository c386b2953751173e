"""How often the lift's verdicts and intervals are wrong: 50,000 users, looked at 100 times.

python -m benchmarks.lift_statistics
"""

import numpy as np

from benchmarks.reporting import show
from butfor.reports.lift import METRICS
from tests.support.simulations import covers, experiment, looks, true_lift

RUNS, USERS, LOOKS = 1000, 50_000, 100


def runs(effect, count=RUNS):
    rng = np.random.default_rng(0)
    for _ in range(count):
        treated, outcomes = experiment(rng, USERS, effect)
        yield {metric: list(looks(treated, outcomes, metric, LOOKS)) for metric in METRICS}


def rates(all_runs, **questions):
    answers = [[[ask(m, run[m]) for m in METRICS] for ask in questions.values()] for run in all_runs]
    return {
        name: dict(zip(METRICS, row, strict=True))
        for name, row in zip(questions, np.mean(answers, axis=0), strict=True)
    }


if __name__ == "__main__":
    null = rates(runs(0), false=lambda _, seen: any(x.verdict != "inconclusive" for x in seen))
    for metric, rate in null["false"].items():
        show(f"A/A, a false verdict on {metric}", rate, "≤", 0.05)
    planted = rates(
        runs(0.4),
        absolute=lambda metric, seen: all(covers(x.absolute, true_lift(metric, 0.4)) for x in seen),
        relative=lambda _, seen: all(covers(x.relative, 0.4) for x in seen),
        found=lambda _, seen: any(x.verdict == "better" for x in seen),
        at_the_end=lambda _, seen: seen[-1].verdict == "better",
    )
    for kind in "absolute", "relative":
        for metric, rate in planted[kind].items():
            show(f"+40%, the {kind} interval on {metric} covers at every look", rate, "≥", 0.95)
    show("+40% in conversion is found", planted["found"]["conversion"], "≥", 0.85)
    show("  and stands at the last look", planted["at_the_end"]["conversion"])
    stopped = rates(runs(-1, 50), worse=lambda _, seen: seen[-1].verdict == "worse")
    show("an arm that stops converting is worse", stopped["worse"]["conversion"], "≥", 1)
