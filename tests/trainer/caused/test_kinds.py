"""Kinds, and what is bought with each, from made-up visits whose kinds are known."""

import numpy as np
import pytest

from butfor.catalogue.catalogue import Catalogue
from butfor.organic.content import ContentVectors
from butfor_trainer.caused.demand import DemandCounter
from butfor_trainer.caused.kinds import find_kinds
from butfor_trainer.caused.leads import build_leads
from tests.support.timelines import timeline_of_visits

KINDS, SIZE = 12, 15
TRUE_KINDS = np.arange(KINDS * SIZE) // SIZE
STAPLE = KINDS - 1


def visits(count=4000, *, views=True, seed=0):
    """A third of the visitors buy, and half of those look at and buy an add-on of the next kind too."""
    rng = np.random.default_rng(seed)
    for kind in rng.integers(KINDS - 1, size=count):
        viewed = list(kind * SIZE + rng.choice(SIZE, 3, replace=False))
        bought = []
        if rng.random() < 1 / 3:
            bought = [viewed[0], STAPLE * SIZE]
            if rng.random() < 1 / 2:
                bought.append((kind + 1) % STAPLE * SIZE + rng.integers(SIZE))
                viewed.append(bought[-1])
        yield viewed * views, bought


def content(titled):
    changes = []
    for n, kind in enumerate(TRUE_KINDS):
        attributes = {"colour": ["red", "green", "blue", "grey"][n % 4]}
        attributes |= {"title": f"Brand{n % 7} noun{kind} for use{kind} model{n}"} if titled else {}
        changes.append((f"i{n}", {"attributes": attributes}))
    return ContentVectors(Catalogue().changed(changes))


@pytest.mark.parametrize(("views", "titled"), [(True, False), (False, True), (True, True)])
def test_kinds_are_found_from_views_or_from_words_and_add_ons_are_kept_apart(views, titled):
    timeline, is_goal = timeline_of_visits(visits(views=views))
    kinds = find_kinds(timeline, is_goal, content(titled), item_count=len(TRUE_KINDS), seed=0)
    browsed = TRUE_KINDS != STAPLE
    assert len(set(zip(kinds[browsed], TRUE_KINDS[browsed], strict=True))) == len(set(kinds[browsed])) == KINDS - 1


@pytest.mark.parametrize("views", [True, False])
def test_a_kinds_leads_are_its_add_ons_and_those_of_any_visit_are_best_sellers(views):
    timeline, is_goal = timeline_of_visits(visits(views=views))
    tables = DemandCounter(timeline, is_goal, TRUE_KINDS, np.ones(len(TRUE_KINDS))).build(np.ones(len(timeline), bool))
    [rates] = tables.bought_with.part(3, 4).at(np.arange(KINDS)[None], KINDS)[..., 0]
    assert rates[4] > 0.05
    assert not rates[6:STAPLE].any()

    leads = build_leads(tables, np.ones(len(TRUE_KINDS)))
    assert set(TRUE_KINDS[leads.part(3, 4).columns]) - {2, STAPLE} == {4}
    assert TRUE_KINDS[leads.part(KINDS, KINDS + 1).columns[0]] == STAPLE
