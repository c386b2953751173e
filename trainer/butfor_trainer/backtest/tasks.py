"""The questions that the log after a cut can answer."""

from dataclasses import replace

import numpy as np

from butfor.arrays import Bools, Ints
from butfor.policy.query import Rules, Shopper
from butfor.reports.backtest import TaskName
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.timeline import Cuts
from butfor_trainer.evaluation.questions import Questions

MOST_CASES = 3000  # of each task, drawn at random
FEWEST_PEOPLE = 10
IN_THE_BASKET = 3  # items of an order, or all but one of a smaller order's


def tasks_after(cut: int, past: PastEvents, known: Bools, k: int) -> dict[TaskName, Questions]:
    """Those that enough people have cases for. Only the `known` items count as answers, and no event that butfor's
    own lists prompted does."""
    timeline, rng = past.timeline, np.random.default_rng(0)
    events, people, visits, steps = timeline.events, timeline.people, timeline.visits, timeline.steps
    after, counted = events.timestamp > cut, known[events.item] & ~events.prompted

    def questions(starts: Bools, firsts: Ints, ends: Ints, held: Ints | int = 0) -> Questions:
        places = np.sort(rng.permutation(np.flatnonzero(starts & after))[:MOST_CASES])
        cuts = Cuts(firsts, np.arange(len(events)) + held, ends, events.timestamp, events.linked)[places]
        return Questions.at(cuts, past, k, counted)

    returns = visits.starts & ~people.starts & ~np.roll(after, 1)
    next_visit, sizes = questions(returns, people.first, visits.end), steps.end - steps.first
    baskets = questions(steps.starts & (sizes > 1), steps.first, steps.end, np.minimum(sizes - 1, IN_THE_BASKET))
    tasks: dict[TaskName, Questions] = {
        "next_visit": next_visit,
        "new_to_them": _less_excluded(_excluding_their_own(next_visit, past, cut), past),
        "rest_of_basket": _less_excluded(_as_strangers_baskets(baskets), past),
        "next_in_visit": questions(steps.starts & ~visits.starts, people.first, steps.end),
    }
    return {name: each for name, each in tasks.items() if len(np.unique(each.people)) >= FEWEST_PEOPLE}


def _excluding_their_own(questions: Questions, past: PastEvents, cut: int) -> Questions:
    """All that they ever had, which may be more than a history holds."""
    before, ids = past.timeline.before(questions.people, np.full(len(questions), cut + 1)), past.catalogue.ids
    had = (np.unique(past.timeline.events.item[first:end]) for first, end in zip(before.first, before.cut, strict=True))
    rules = (Rules(exclude=[ids[item] for item in items]) for items in had)
    return replace(
        questions, queries=[query._replace(rules=each) for query, each in zip(questions.queries, rules, strict=True)]
    )


def _as_strangers_baskets(questions: Questions) -> Questions:
    baskets = ((query, [event.item_id for event in query.history]) for query in questions.queries)
    queries = [
        query._replace(user=Shopper(""), basket=basket, rules=Rules(exclude=basket)) for query, basket in baskets
    ]
    return replace(questions, queries=queries)


def _less_excluded(questions: Questions, past: PastEvents) -> Questions:
    """An item that may not be shown is no answer."""
    excluded = (set(past.catalogue.ids.find(query.rules.exclude).tolist()) for query in questions.queries)
    answers = [each - gone for each, gone in zip(questions.answers, excluded, strict=True)]
    kept = [n for n, each in enumerate(answers) if each]
    return Questions([questions.queries[n] for n in kept], [answers[n] for n in kept], questions.people[kept])
