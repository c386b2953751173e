"""Each request has three possible lists: the ranked one, the target's, and another. What each causes is known."""

from dataclasses import replace

import numpy as np
import pytest

from butfor.statistics.whole_lists import ListDraws, estimate_lists

CHANCES = np.array([0.8, 0.1, 0.1])
TAKES = np.array([0.05, 0.15, 0.02])  # the chance that each list causes a sale
MEAN_PRICE = 20 * np.exp(0.5**2 / 2)
TRUTH = (TAKES[1] - TAKES[0]) * MEAN_PRICE


def simulate(rng, people=2000, lists_each=3, believed=TAKES):
    """All the lists of a person's one visit are followed by all of its sales, most of which would have come anyway."""
    person = np.arange(people).repeat(lists_each)
    shown = rng.choice(3, len(person), p=CHANCES)
    price = 20 * rng.lognormal(sigma=0.5, size=len(person))
    caused = price * (rng.random(len(person)) < TAKES[shown])
    anyway = 20 * rng.lognormal(size=people) * (rng.random(people) < 0.2)
    return ListDraws(
        people=person,
        placements=np.tile(np.arange(lists_each), people),
        outcomes=(anyway + np.bincount(person, caused))[person],
        is_same=np.zeros(len(person), bool),
        shows_target=shown == 1,
        shows_ranked=shown == 0,
        target_chance=np.full(len(person), CHANCES[1]),
        ranked_chance=np.full(len(person), CHANCES[0]),
        predicted_gain=price * (believed[1] - believed[0]),
        shown_worth=price * believed[shown],
        expected_worth=price * (believed @ CHANCES),
    )


def check_against(truth, intervals):
    estimates = np.array([interval.estimate for interval in intervals])
    assert abs(estimates.mean() - truth) < 3.5 * estimates.std() / np.sqrt(len(estimates))
    assert 0.9 < np.mean([interval.low < truth < interval.high for interval in intervals]) < 0.99


@pytest.mark.parametrize("believed", [TAKES, np.zeros(3), TAKES[::-1] * [3, 0, 1]], ids=["right", "none", "wrong"])
def test_the_measured_difference_is_unbiased_and_covered_whatever_the_model_believes(believed):
    rng = np.random.default_rng(0)
    runs = [estimate_lists(simulate(rng, believed=believed), has_model=believed.any()) for _ in range(300)]
    check_against(TRUTH, [run.measured for run in runs])
    assert all(run.difference == run.measured and run.modelled is None for run in runs)


@pytest.mark.parametrize("exaggeration", [1, 4])
def test_trials_tell_how_much_of_the_models_forecast_comes_true(exaggeration):
    rng = np.random.default_rng(0)
    runs = [estimate_lists(simulate(rng, believed=exaggeration * TAKES), has_model=True) for _ in range(300)]
    check_against(1 / exaggeration, [run.realised for run in runs])


def test_lists_that_could_not_be_drawn_get_the_models_figure_and_no_interval():
    draws = simulate(np.random.default_rng(0), people=4000, believed=4 * TAKES)
    is_same = draws.placements == 0
    is_new = draws.placements == 1
    draws = replace(
        draws,
        is_same=is_same,
        shows_target=np.where(is_same, draws.shows_ranked, draws.shows_target & ~is_new),
        target_chance=np.select([is_same, is_new], [CHANCES[0], 0], CHANCES[1]),
        predicted_gain=draws.predicted_gain * ~is_same,
    )
    found = estimate_lists(draws, has_model=True)
    shares = found.same_share, found.measured_share, found.modelled_share, found.supported_share
    assert shares == pytest.approx([1 / 3, 1 / 3, 1 / 3, 2 / 3])
    assert found.modelled == pytest.approx(4 * TRUTH, rel=0.05)
    assert found.measured.high < found.modelled
    assert found.difference.estimate == pytest.approx((found.measured.estimate + found.modelled) / 3)
    assert (found.difference.low, found.difference.high) == (None, None)


def test_too_few_trials_or_sales_measure_nothing():
    rng = np.random.default_rng(0)
    few_trials = simulate(rng, people=200)
    few_sales = simulate(rng)
    few_sales = replace(few_sales, outcomes=few_sales.outcomes * (few_sales.people < 100))
    for draws in few_trials, few_sales:
        found = estimate_lists(draws, has_model=True)
        assert (found.supported_share, found.modelled_share) == (1, 1)
        assert (found.measured, found.realised, found.difference.low) == (None, None, None)
        assert estimate_lists(draws, has_model=False).difference is None
