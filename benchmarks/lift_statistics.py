"""How often the lift's verdicts and intervals are wrong, in 1,000 experiments that are each looked at 100 times.

python -m benchmarks.lift_statistics [plain] [guests] [ramp] [variants] [planted] [guard]      # all by default
"""

import sys
from itertools import chain

import numpy as np

from benchmarks.reporting import show
from butfor.reports.experiments import Variant
from butfor.reports.lift import METRICS
from tests.support import guests
from tests.support.guests import Shop, analysed, true_relative_lift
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


def plain():
    """Users who keep one id, with rare and very uneven orders."""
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


def months(shop, design, **options):
    rng = np.random.default_rng(0)
    return (analysed(rng, shop, design, **options) for _ in range(RUNS))


def false_verdicts(title, shop, design):
    """At any look, in any pair of arms and any segment."""
    found, alarms = [], 0
    for analysis, _ in months(shop, design):
        pairs = [*analysis.pairs, *chain.from_iterable(analysis.pairs_by_cell)]
        seen = (
            (pair.lift(m, at).verdict != "inconclusive" for pair in pairs for at in guests.looks(LOOKS))
            for m in METRICS
        )
        found.append(list(map(any, seen)))
        alarms += not analysis.ratio_ok
    for metric, rate in zip(METRICS, np.mean(found, axis=0), strict=True):
        show(f"{title}: a false verdict on {metric}", rate, "≤", 0.05)
    show("  on any of the three", np.any(found, axis=1).mean(), "≤", 0.05)
    show("  a false sample-ratio alarm", alarms / RUNS)


def with_guests():
    false_verdicts("A/A with guests", Shop(), guests.experiment(holdout=0.1, planned_users=20_000))


def ramp():
    shop = Shop(people=40_000, traffic=(0.1, 0.5, 1), drift=1, returning=0.3)
    false_verdicts(
        "A/A through a ramp, while buying doubles", shop, guests.experiment(holdout=0.1, planned_users=30_000)
    )


def variants():
    three = [Variant(name=name, share=0.2) for name in "abc"]
    design = guests.experiment(holdout=0.2, variants=three, segments=["device", "club"], planned_users=12_000)
    false_verdicts("A/A over three variants and two segments", Shop(people=10_000, buying=0.12), design)


def planted(effect=0.4):
    design, effects = guests.experiment(holdout=0.3, planned_users=20_000), {"model": effect}
    for title, shop in (
        ("buyers log in", Shop(effects=effects)),
        ("half are returning customers on fresh cookies", Shop(effects=effects, returning=0.5)),
        ("the same, at 10% of the traffic", Shop(people=200_000, effects=effects, returning=0.5, traffic=(0.1,))),
        (
            "half are such customers, and all log in after the list",
            Shop(effects=effects, returning=0.5, logging_in=(1, 1)),
        ),
    ):
        truths, rows = [true_relative_lift(shop, metric, effect) for metric in METRICS], []
        for analysis, crossed in months(shop, design):
            seen = [[analysis.pairs[0].lift(metric, at) for at in guests.looks(LOOKS)] for metric in METRICS]
            covered = (all(covers(x.relative, truth) for x in each) for each, truth in zip(seen, truths, strict=True))
            shares = (each[-1].relative.estimate / truth for each, truth in zip(seen, truths, strict=True))
            found = seen[0][-1].verdict == "better" and analysis.ratio_ok
            rows.append([found, crossed, *covered, *shares])
        found, crossed, *figures = np.mean(rows, axis=0)
        show(f"+40%, {title}: conversion is better at the last look", found, "≥", 0.85)
        show("  crossed people", crossed)
        for metric, covered, share in zip(METRICS, figures[:3], figures[3:], strict=True):
            show(f"  the relative interval on {metric} covers at every look", covered, "≥", 0.95)
            show("    its mean estimate, over the truth", share)
    unlinked = months(Shop(effects=effects), design, links=False)
    lifts = (analysis.pairs[0].lift("conversion", guests.looks(1)[0]) for analysis, _ in unlinked)
    show("+40%, with the links left out: conversion is better", np.mean([each.verdict == "better" for each in lifts]))


def guard():
    design = guests.experiment(holdout=0, baseline=0.5, stop_if_worse=True, planned_users=20_000)
    for title, effect, comparison, target in ("a harmless arm", 0, "≤", 0.05), ("an arm at −30%", -0.3, "≥", 0.95):
        firsts = [
            next((n for n, at in enumerate(guests.looks(LOOKS), 1) if analysis.worse_arms(at)), 0)
            for analysis, _ in months(Shop(effects={"model": effect}), design)
        ]
        show(f"--stop-if-worse stops {title}", np.mean(np.array(firsts) > 0), comparison, target)
    show("  at look number, in the median", np.median([n or LOOKS for n in firsts]))


PARTS = {"plain": plain, "guests": with_guests, "ramp": ramp, "variants": variants, "planted": planted, "guard": guard}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
