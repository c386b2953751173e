import numpy as np
import pytest

from butfor.experiments.planning import users_needed
from butfor.reports.lift import METRICS
from butfor.statistics.lift import lift
from butfor.statistics.sequential import confidence_multiplier, sample_ratio_ok
from tests.support.simulations import covers, experiment, looks, true_lift


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def final(treated, outcomes, earlier=None):
    earlier = np.zeros(len(treated)) if earlier is None else earlier
    return lift(outcomes, earlier, treated, int((outcomes != 0).sum()), len(treated))


@pytest.mark.parametrize("metric", METRICS)
def test_constant_looking_at_no_effect_seldom_gives_a_verdict(rng, metric):
    runs = (looks(*experiment(rng, 30_000), metric, 30) for _ in range(100))
    assert np.mean([any(look.verdict != "inconclusive" for look in run) for run in runs]) <= 0.05


@pytest.mark.parametrize("metric", METRICS)
def test_intervals_cover_a_planted_effect_at_every_look(rng, metric):
    runs = [list(looks(*experiment(rng, 50_000, 0.4), metric, 10)) for _ in range(60)]
    assert np.mean([all(covers(x.absolute, true_lift(metric, 0.4)) for x in run) for run in runs]) >= 0.95
    assert np.mean([all(covers(x.relative, 0.4) for x in run) for run in runs]) >= 0.95
    if metric == "conversion":
        assert np.mean([any(x.verdict == "better" for x in run) for run in runs]) >= 0.8


@pytest.mark.parametrize("larger", [True, False])
def test_an_arm_that_stops_converting_is_worse(rng, larger):
    treated, outcomes = experiment(rng, 20_000)
    stopped = treated == larger
    found = final(stopped, outcomes["conversion"] * ~stopped)
    assert found.verdict == "worse"
    assert found.relative.estimate == -1


def test_one_huge_buyer_makes_no_verdict_and_hides_none(rng):
    for effect, verdict in (0, "inconclusive"), (1, "better"):
        treated, outcomes = experiment(rng, 100_000, effect)
        for metric in "count", "revenue":
            outcomes[metric][np.argmin(treated)] = 10_000 * outcomes[metric].max()
            assert final(treated, outcomes[metric]).verdict == verdict


def test_earlier_outcomes_narrow_the_interval_and_leave_the_estimate_true(rng):
    habit, treated = rng.gamma(1, 2, 20_000), rng.random(20_000) < 0.5
    earlier, outcomes = (rng.poisson(4 * habit).astype(float), rng.poisson(habit + 0.2 * treated).astype(float))
    plain, adjusted = final(treated, outcomes), final(treated, outcomes, earlier)
    assert adjusted.absolute.high - adjusted.absolute.low < 0.7 * (plain.absolute.high - plain.absolute.low)
    assert adjusted.absolute.low < 0.2 < adjusted.absolute.high
    assert adjusted.variance_removed > 0.5


def test_what_cannot_be_estimated_is_none_with_a_reason():
    halves = np.arange(100) < 50
    for treated, outcomes, reason in (
        (halves[:0], np.zeros(0), "no users"),
        (halves, np.zeros(100), "no user has converted"),
    ):
        found = final(treated, outcomes)
        assert (found.absolute, found.relative, found.verdict) == (None, None, "inconclusive")
        assert reason in found.reason
    early = final(halves, (np.arange(100) < 20).astype(float))
    assert (early.verdict, early.absolute.low, early.relative) == ("inconclusive", None, None)


def test_the_sequence_is_tightest_near_the_planned_size():
    assert confidence_multiplier(1000, 1000) == pytest.approx(3.04, abs=0.01)
    assert confidence_multiplier(100, 1000) > confidence_multiplier(1000, 1000) < confidence_multiplier(10_000, 1000)


def test_the_sample_ratio_check_bears_looking_and_finds_lost_users(rng):
    def alarms(share):
        held = rng.binomial(1000, share, 100).cumsum()
        return any(not sample_ratio_ok([1000 * n - h, h], [0.9, 0.1]) for n, h in enumerate(held, 1))

    assert sum(alarms(0.1) for _ in range(300)) <= 1
    assert all(alarms(0.09) for _ in range(20))


def test_a_planned_experiment_has_its_power(rng):
    users = users_needed(0.03, 0.4, 0.1)
    runs = (experiment(rng, users, 0.4) for _ in range(200))
    assert 0.72 < np.mean([final(treated, each["conversion"]).verdict == "better" for treated, each in runs]) < 0.88
