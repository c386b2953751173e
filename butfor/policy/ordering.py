"""The first part of the `select` step, which puts each list's scored candidates in order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints, padded, take_along_rows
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
    passed_over: int | None = None  # how many better items the caps had no room for; None if they are yet to be applied
    trials: Sequence["Ranking"] = ()  # the other lists that could be shown in this one's place
    trial: ListOrder | None = None  # if this is such a list: what it is ordered by
    # In mode `rerank`: how many of `items`, at the end, fall after the list's first k places. The caller gets those
    # too, but they are not logged as impressions.
    behind: int = 0


class _Picks(NamedTuple):
    """The best candidates of each list of a batch, best first, and their scores."""

    items: list[list[int]]
    scores: Sequence[Scores]
    passed_over: Sequence[int | None]  # as in `Ranking`


def rank(plans: Sequence[ListPlan], ranker: Ranker) -> list[Ranking]:
    """Have a ranker find the candidates for each planned list, and for its trials, and put them in order.

    They are ordered by their boosted merit, the excluded ones are dropped, and the rest are cut to the length that is
    wanted. An item gives way for the like items above it: under an incremental objective as far as they would take its
    sales, and by the rule `variety`. Caps are applied here only if the ranker knows how alike items are, and else a
    capped list is left longer, for `selection.py` to choose from.
    """
    return map_groups(plans, ranker.batch_key, lambda batch: _best_first(ranker.find_candidates(batch)))


def _best_first(candidates: Candidates) -> Iterator[Ranking]:
    """Yield the ranking of each list of a batch, with those of its trials."""
    plans = candidates.plans
    ranker = candidates.ranker
    objective = candidates.objective
    fillings = Fillings.of(plans, candidates.lengths) if candidates.resemblance else None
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
            passed_over=own.passed_over[row],
            trials=[
                Ranking(
                    plan,
                    ranker,
                    objective,
                    items=picks.items[row],
                    scores=picks.scores[row],
                    passed_over=picks.passed_over[row],
                    trial=order,
                )
                for order, picks in trials
            ],
            trial=candidates.trial,
        )


def _pick(candidates: Candidates, fillings: Fillings | None) -> _Picks:
    """Return each list's best candidates, and top a short list up from the unscored `fillers`."""
    scores = candidates.merits if candidates.scores is None else candidates.scores
    passed_over: Sequence[int | None] = [None] * len(candidates.plans)
    if fillings and candidates.resemblance:
        competition = candidates.competition or NO_COMPETITION
        best, scores, counts = fill_lists(
            fillings,
            candidates.items,
            candidates.merits,
            scores,
            competition,
            candidates.resemblance,
            candidates.default_variety,
        )
        passed_over = counts.tolist()
    else:
        best, positions = _sort(candidates)
        scores = take_along_rows(scores, positions)

    lists = [items[: items.index(UNKNOWN)] if UNKNOWN in items[-1:] else items for items in best.tolist()]
    if candidates.fillers:
        for plan, length, items in zip(candidates.plans, candidates.lengths, lists, strict=True):
            unwanted = {*plan.pool.excluded, *items}
            fillers = (index for index in candidates.fillers if index not in unwanted)
            items += islice(fillers, length - len(items))
    if candidates.scores is None:
        return _Picks(lists, [[None] * len(items) for items in lists], passed_over)
    return _Picks(lists, [row[: len(items)] for row, items in zip(scores.tolist(), lists, strict=True)], passed_over)


def _sort(candidates: Candidates) -> tuple[Ints, Ints]:
    """Return each list's best candidates by merit alone, padded with UNKNOWN, and their positions among them all.

    This is for a ranker that knows no item to be like another, and so needs no compiled loop.
    """
    items = candidates.items
    merits = candidates.merits[:, : items.shape[1]]
    if boosting := candidates.plans[0].boosting:
        merits = boosting.apply(merits, items)
    if any(plan.pool.excluded for plan in candidates.plans):
        excluded = padded([plan.pool.excluded for plan in candidates.plans])
        items = np.where((items[..., None] == excluded[:, None]).any(axis=2), UNKNOWN, items)
    lengths = candidates.lengths
    positions = np.lexsort((-merits, items == UNKNOWN))[:, : max(lengths)]
    best = take_along_rows(items, positions)
    for row, length in zip(best, lengths, strict=True):
        row[length:] = UNKNOWN
    return best, positions
