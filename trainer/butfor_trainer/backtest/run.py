"""One backtest: cut the log, train on what came before, and ask about what came after."""

from dataclasses import replace
from typing import Literal

import numpy as np
from sqlalchemy import Connection

from butfor.arrays import Ints
from butfor.errors import ButforError
from butfor.log.reader import LogReader
from butfor.policy.eligibility import Eligibility
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.policy import Policy
from butfor.reports.backtest import BacktestReport, Contender, Lead, ListQuality, TaskName
from butfor.settings import Settings
from butfor.statistics.clustered import Z_95, clustered_mean
from butfor.times import format_duration, now, rfc3339
from butfor_trainer.backtest.free_rules import FreeRules
from butfor_trainer.backtest.tasks import FEWEST_PEOPLE, tasks_after
from butfor_trainer.building import build_model, read_for
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.reading import read_dataset
from butfor_trainer.evaluation.questions import Lists, Questions, distinct_items, lists_by
from butfor_trainer.methods.task import Options, Task


def backtest(
    connection: Connection, settings: Settings, start: int | None, last: int, k: int, options: Options
) -> BacktestReport:
    """On the events from `start` on, or else on those of the log's `last` stretch. Nothing is stored."""
    options.progress("reading the log")
    past = PastEvents(read_dataset(LogReader(connection, now()), settings)[0], settings.goal_events, now())
    events = past.timeline.events
    cut = _cut(events.timestamp, start, last)
    known = np.bincount(events.item[events.timestamp <= cut], minlength=len(past.catalogue.ids)) > 0
    if not (tasks := tasks_after(cut, past, known, k)):
        raise ButforError(
            f"after {rfc3339(cut + 1)}, fewer than {FEWEST_PEOPLE} people came back, or had a visit with more than one "
            "item, so there is nothing to ask: choose an earlier cut"
        )

    dataset, _ = read_for("auto", LogReader(connection, cut), settings, options.seed)
    model = build_model(
        "auto", Task(dataset, options, past=PastEvents(dataset, settings.goal_events, cut)), settings, cut
    )
    options.progress("asking")
    # What is sold out or blocked today was not then.
    catalogue = replace(past.catalogue, listed=known, stocked=known, blocked=~known)
    policy = Policy("model", Eligibility(catalogue), ModelRanker(model, catalogue, past.content))
    rules = FreeRules(past.timeline, cut, catalogue.ids, known)
    qualities, leads = {}, {}
    for name, questions in tasks.items():
        lists: dict[Contender, Lists] = {
            "butfor": lists_by(policy, questions.queries),
            **rules.lists(questions.queries),
        }
        qualities[name] = {who: _quality(questions, each, int(known.sum())) for who, each in lists.items()}
        best = max(list(lists)[1:], key=lambda who: qualities[name][who].ndcg)
        leads[name] = _lead(questions, lists, best)
    after = int((events.timestamp > cut).sum())
    counts = {"events_before": len(events) - after, "events_after": after}
    return BacktestReport(
        cut=rfc3339(cut + 1), k=k, **counts, tasks=qualities, leads=leads, conclusion=_conclusion(leads)
    )


def _cut(times: Ints, start: int | None, last: int) -> int:
    """The last instant that is trained on."""
    if not len(times):
        raise ButforError("there are no events to test on: import some with `butfor import events FILE`")
    first, newest = int(times.min()), int(times.max())
    if first == newest:
        raise ButforError(
            "all the events have one time, so the log cannot be cut: import them with a `timestamp` column"
        )
    cut = newest - last if start is None else start - 1
    if not first <= cut < newest:
        asked = f"--last {format_duration(last)}" if start is None else f"--from {rfc3339(start)}"
        raise ButforError(
            f"{asked} leaves no events {'before' if cut < first else 'after'} the cut: "
            f"the log runs from {rfc3339(first)} to {rfc3339(newest)}"
        )
    return cut


def _quality(questions: Questions, lists: Lists, items: int) -> ListQuality:
    marks = questions.marks(lists)
    ndcg, error = clustered_mean(marks.ndcg, questions.people)
    return ListQuality(
        ndcg=ndcg,
        low=max(ndcg - Z_95 * error, 0),
        high=min(ndcg + Z_95 * error, 1),
        hit_rate=(marks.hits > 0).mean(),
        mrr=marks.reciprocal_rank.mean(),
        coverage=distinct_items(lists) / items,
        cases=len(questions),
    )


def _lead(questions: Questions, lists: dict[Contender, Lists], rival: Contender) -> Lead:
    gains = questions.marks(lists["butfor"]).ndcg - questions.marks(lists[rival]).ndcg
    gain, error = clustered_mean(gains, questions.people)
    low, high = gain - Z_95 * error, gain + Z_95 * error
    verdict: Literal["better", "worse", "inconclusive"] = (
        "better" if low > 0 else "worse" if high < 0 else "inconclusive"
    )
    return Lead(over=rival, estimate=gain, low=low, high=high, verdict=verdict)


def _conclusion(leads: dict[TaskName, Lead]) -> str:
    phrases = {"better": "beats", "inconclusive": "cannot be told apart from", "worse": "loses to"}
    tasks = {
        phrase: [name for name, lead in leads.items() if lead.verdict == verdict] for verdict, phrase in phrases.items()
    }
    parts = [
        f"{phrase} the best free rule at {'every task' if len(names) == len(leads) > 1 else ', '.join(names)}"
        for phrase, names in tasks.items()
        if names
    ]
    return f"On this log, butfor {'; it '.join(parts)}."
