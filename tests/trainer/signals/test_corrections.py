"""Another system's many impressions mend the organic order, where the explored ones are too few to."""

import numpy as np
import polars as pl
import pytest

from butfor.arrays import sigmoid
from butfor.times import HOUR, now
from butfor_trainer.data.dataset import CONTROL, UNIFORM, Impressions
from butfor_trainer.methods.head import Head, ScoredRows
from butfor_trainer.signals.corrections import CORRECTION, fit_corrections
from tests.support import logs, shoppers

USERS = 1000
ITEMS = 40


def impressions(rng, count, source=CONTROL):
    user = rng.integers(USERS, size=count)
    return Impressions.plain(user, rng.integers(ITEMS, size=count), np.zeros(count, bool), source)


def fitted(rows, organic_scores):
    return fit_corrections(rows, organic_scores, fold_of_user=np.arange(USERS + 1) % 4, item_count=ITEMS)


def test_the_corrections_and_the_slope_are_recovered():
    rng = np.random.default_rng(0)
    rows = impressions(rng, 40_000)
    truth = rng.normal(0, 0.5, ITEMS)
    organic_scores = rng.normal(0, 2, len(rows)) - truth[rows.item]
    rows.reward[:] = rng.random(len(rows)) < sigmoid(-2 + 0.3 * organic_scores + truth[rows.item])
    corrections = fitted(rows, organic_scores)
    assert corrections.organic_slope == pytest.approx(0.3, abs=0.04)
    assert np.corrcoef(corrections.tables.items[:-1, 0], truth)[0, 1] > 0.95


@pytest.mark.parametrize("column", ["position", "placement", "source"])
def test_an_item_is_not_credited_with_where_it_was_shown(column):
    rng = np.random.default_rng(0)
    rows = impressions(rng, 40_000)
    is_prominent = rng.random(len(rows)) < np.where(rows.item < ITEMS / 2, 0.9, 0.1)
    getattr(rows, column)[:] = is_prominent
    organic_scores = rng.normal(0, 2, len(rows))
    rows.reward[:] = rng.random(len(rows)) < sigmoid(-3 + 0.3 * organic_scores + 2 * is_prominent)
    assert fitted(rows, organic_scores) is None


def test_explored_impressions_overrule_corrections_that_they_contradict():
    rng = np.random.default_rng(0)
    rows = impressions(rng, 6000, UNIFORM)
    signals = {"history": rng.normal(0, 2, len(rows)), CORRECTION: rng.normal(0, 1, len(rows))}
    rows.reward[:] = rng.random(len(rows)) < sigmoid(-3 + 0.3 * signals["history"])
    head = Head.fit_around_organic(ScoredRows(rows, signals), {}, proven={"history": 0.3, CORRECTION: 1.0})
    assert abs(head.weights.get(CORRECTION, 0)) < 0.15


def test_strangers_get_what_was_clicked_in_an_imported_log_and_not_what_they_browsed(organic_shop):
    """Only every thirtieth item is clicked much. The catalogue is so large that those must be retrieved, too."""
    rng = np.random.default_rng(0)
    item = rng.integers(shoppers.ITEMS, size=20_000)
    rows = {
        "user_id": [f"u{user}" for user in rng.integers(200, size=len(item))],
        "item_id": [f"i{number}" for number in item],
        "reward": (rng.random(len(item)) < np.where(item % 30 == 0, 0.4, 0.02)).astype(int),
        "source": np.where(rng.random(len(item)) < 0.06, "uniform", "control"),
    }
    organic_shop.load("impressions", pl.DataFrame(rows))
    organic_shop.run("train", "--no-promote")
    organic_shop.run("models", "promote", 2)
    strangers = range(1000, 1050)
    views = [logs.event(f"u{user}", "view", f"i{user % shoppers.ITEMS}", now() - HOUR) for user in strangers]
    logs.store(organic_shop, events=views)
    assert organic_shop.json("models", "show")["signals"][CORRECTION] > 0
    assert np.mean([int(item_id[1:]) % 30 == 0 for item_id in shoppers.firsts(organic_shop, strangers)]) > 0.9
