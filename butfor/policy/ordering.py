"""The first part of the `select` step, which puts each list's scored candidates in order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from butfor.arrays import Floats, take_along_rows
from butfor.caused.competition import NO_COMPETITION
from butfor.ids import UNKNOWN
from butfor.policy.candidates import Candidates, ListPlan, RankerName
from butfor.policy.filling import Fillings, fill_lists
from butfor.policy.grouping import map_groups
from butfor.policy.objectives import ListOrder
from butfor.policy.ranker import Ranker, Scores
from butfor.settings import UsedObjective


class Ranking(NamedTuple):
    """One list as selection leaves it, before exploration: the items for its plan's free places, best first."""

    plan: ListPlan
    ranker: RankerName | None
    objective: UsedObjective  # the one that the scores are of
    items: Sequence[int]  # item indices, all from the plan's pool
    scores: Scores  # one for each of `items`
    pin_scores: Sequence[float] = ()  # of the plan's pinned items, if a model ranked
    # If this is given, `scores` are those that the items would have at the top, alone. It takes a whole list, and
    # returns the factor by which each item's place lowers its score.
    discounts: Callable[[Sequence[int]], Floats] | None = None
    trials: Sequence["Ranking"] = ()  # the other lists that could be shown in this one's place
    trial: ListOrder | None = None  # if this is such a list: what it is ordered by
    # In mode `rerank`: how many of `items`, at the end, fall after the list's first k places. The caller gets those
    # too, but they are not logged as impressions.
    behind: int = 0


class _Picks(NamedTuple):
    """The best candidates of each list of a batch, best first, and their scores."""

    items: list[list[int]]
    scores: Sequence[Scores]


def rank(plans: Sequence[ListPlan], ranker: Ranker) -> list[Ranking]:
    """Have a ranker find the candidates for each planned list, and for its trials, and put them in order.

    They are ordered by their boosted merit, the excluded ones are dropped, and the rest are cut to the length that is
    wanted. An item gives way for the like items above it: under an incremental objective as far as they would take its
    sales, and by the rule `variety`. No cap is applied here: a capped list is left longer, for its caps to choose from.
    """
    return map_groups(plans, ranker.batch_key, lambda batch: _best_first(ranker.find_candidates(batch)))


def _best_first(candidates: Candidates) -> Iterator[Ranking]:
    """Yield the ranking of each list of a batch, with those of its trials."""
    plans, ranker, objective = candidates.plans, candidates.ranker, candidates.objective
    fillings = Fillings.of(plans, candidates.depths) if candidates.resemblance else None
    own = _pick(candidates, fillings)
    trials = [(trial.trial, _pick(trial, fillings)) for trial in candidates.trials]
    for row, plan in enumerate(plans):
        yield Ranking(
            plan,
            ranker,
            objective,
            items=own.items[row],
            scores=own.scores[row],
            pin_scores=candidates.pin_scores[row].tolist() if plan.pinned and candidates.pin_scores is not None else (),
            discounts=partial(candidates.competition.discounts, row) if candidates.competition else None,
            trials=[
                Ranking(plan, ranker, objective, items=picks.items[row], scores=picks.scores[row], trial=order)
                for order, picks in trials
            ],
            trial=candidates.trial,
        )


def _pick(candidates: Candidates, fillings: Fillings | None) -> _Picks:
    """Return each list's best candidates, and top a short list up from the unscored `fillers`."""
    picks = _pick_by_sorting(candidates) if fillings is None else _pick_by_filling(candidates, fillings)
    if not candidates.fillers:
        return picks
    for plan, depth, items in zip(candidates.plans, candidates.depths, picks.items, strict=True):
        unwanted = {*plan.pool.excluded, *items}
        fillers = (index for index in candidates.fillers if index not in unwanted)
        items += islice(fillers, (depth if plan.is_capped else min(depth, plan.wanted)) - len(items))
    return _Picks(picks.items, _unscored(picks.items))


def _pick_by_filling(candidates: Candidates, fillings: Fillings) -> _Picks:
    """Pick by a compiled loop, which lets items give way. The candidates must have a `resemblance`."""
    assert candidates.resemblance is not None
    positions, sizes = fill_lists(
        fillings,
        candidates.items,
        candidates.merits,
        candidates.competition or NO_COMPETITION,
        candidates.resemblance,
        candidates.varieties,
    )
    return _picks_at(candidates, positions, sizes.tolist())


def _pick_by_sorting(candidates: Candidates) -> _Picks:
    """Pick by merit alone, for a ranker that knows no item to be like another, and which so needs no Numba."""
    items = candidates.items
    merits = candidates.merits[:, : items.shape[1]]
    if boosting := candidates.plans[0].boosting:
        merits = boosting.apply(merits, items)
    is_usable = items != UNKNOWN
    for row, plan in enumerate(candidates.plans):
        if plan.pool.excluded:
            is_usable[row] &= (items[row, :, None] != plan.pool.excluded).all(axis=1)
    positions = np.lexsort((-merits, ~is_usable))
    limits = zip(candidates.plans, candidates.depths, is_usable.sum(axis=1).tolist(), strict=True)
    sizes = [min(usable, depth if plan.is_capped else plan.wanted) for plan, depth, usable in limits]
    return _picks_at(candidates, positions[:, : max(sizes)], sizes)


def _picks_at(candidates: Candidates, positions: Floats, sizes: Sequence[int]) -> _Picks:
    """Return the candidates at each list's first so many `positions`."""

    def as_lists(table: Floats) -> list[list[int]]:
        rows: list[list[int]] = take_along_rows(table, positions).tolist()
        is_full = min(sizes) == positions.shape[1]
        return rows if is_full else [row[:size] for row, size in zip(rows, sizes, strict=True)]

    items = as_lists(candidates.items)
    return _Picks(items, _unscored(items) if candidates.scores is None else as_lists(candidates.scores))


def _unscored(lists: Sequence[Sequence[int]]) -> list[Scores]:
    return [[None] * len(items) for items in lists]
