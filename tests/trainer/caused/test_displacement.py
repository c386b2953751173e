"""What trials say of displacement, against a known truth."""

import numpy as np
import polars as pl
import pytest

from butfor.caused.model import ROLES
from butfor_trainer.caused.displacement import PRIOR_DEVIATIONS, PRIOR_MEANS, fit_displacement
from butfor_trainer.caused.lists import NO_VARIANT, ServedLists
from butfor_trainer.caused.responses import ListResponses

ALTERNATIVE, ADD_ON = ROLES.index("alternative"), ROLES.index("add_on")
KIND_OF = np.array([0, 0, 1, 1, 2])  # items 0 and 2 are listed, and the others are bought in their place


def fitted(seed, requests=30_000, *, alternative=0.9, add_on=0.2, elsewhere=0.0, trials=0.3):
    """The ranked list is an alternative, and its trial an add-on. Keen people have a higher take, and buy more."""
    rng = np.random.default_rng(seed)
    keenness = rng.uniform(0.3, 1, requests)
    is_trial = rng.random(requests) < trials
    take = 0.2 * keenness
    taken = rng.random(requests) < take
    chances = keenness[:, None] * 0.4 - take[:, None] * np.where(
        is_trial[:, None], [elsewhere / 2, add_on, elsewhere / 2], [alternative, 0, 0]
    )
    numbers = np.arange(requests)
    buyers, kinds = np.nonzero(rng.random(chances.shape) < chances)
    sales = pl.DataFrame(
        {"list": np.append(buyers, numbers[taken]), "item": np.append(np.array([1, 3, 4])[kinds], 2 * is_trial[taken])}
    )

    variant = np.tile([0, 1], requests)
    is_shown = variant == is_trial.repeat(2)
    places = pl.DataFrame(
        {
            "list": numbers.repeat(2),
            "item": 2 * variant,
            "is_shown": is_shown,
            "chance": np.where(variant, trials, 1 - trials),
        }
    )
    shown = is_trial.astype(int) if trials else np.full(requests, NO_VARIANT)
    lists = pl.DataFrame({"list": numbers, "user": numbers, "placement": "cart", "shown": shown})
    takes = np.eye(len(ROLES))[np.where(variant, ADD_ON, ALTERNATIVE)] * take.repeat(2)[:, None]
    through = is_shown & taken.repeat(2)
    responses = ListResponses(opened=through, taken=through, unaided=through & False, sales=sales)
    return fit_displacement(
        ServedLists(lists, places, {}), responses, kind_of=KIND_OF, takes=takes, demand=np.zeros(len(variant))
    )


def in_all(fit, role):
    """The sales that a role replaces in its kind and elsewhere, and the standard error of that."""
    both = np.isin(np.arange(len(PRIOR_MEANS)), [role, role + len(ROLES)])
    return both @ fit.means, np.sqrt(both @ fit.covariance() @ both)


@pytest.mark.parametrize("truth", [{"alternative": 0.1, "add_on": 0.8}, {"alternative": 1.4}, {"elsewhere": 0.6}])
def test_it_finds_what_one_list_replaces_beyond_the_other_although_take_goes_with_keenness(truth):
    truth = {"alternative": 0.9, "add_on": 0.2, "elsewhere": 0.0} | truth
    fit = fitted(0, 100_000, **truth)
    difference = in_all(fit, ALTERNATIVE)[0] - in_all(fit, ADD_ON)[0]
    assert difference == pytest.approx(truth["alternative"] - truth["add_on"] - truth["elsewhere"], abs=0.15)


def test_its_intervals_cover_truths_that_are_drawn_from_the_prior():
    rng = np.random.default_rng(0)
    covered = []
    for seed in range(60):
        alternative, add_on = rng.normal(PRIOR_MEANS, PRIOR_DEVIATIONS)[[ALTERNATIVE, ADD_ON]]
        estimate, error = in_all(fitted(seed, 3000, alternative=alternative, add_on=add_on), ALTERNATIVE)
        covered.append(abs(estimate - alternative) < 1.96 * error)
        assert error < 0.8 * PRIOR_DEVIATIONS[ALTERNATIVE]
    assert np.mean(covered) >= 0.88


def test_with_no_trials_it_keeps_the_prior():
    assert fitted(0, 1000, trials=0).means == pytest.approx(PRIOR_MEANS)
