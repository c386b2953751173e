"""One backtest: cut the log at an instant, train on what came before, and test on what came after."""

from typing import Literal

import numpy as np
from sqlalchemy import Connection

from butfor.arrays import Ints
from butfor.errors import ButforError
from butfor.log.reader import LogReader
from butfor.model.model import Model
from butfor.policy.eligibility import Eligibility
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.policy import Policy
from butfor.reports.backtest import BacktestReport, Contender, ListQuality, NdcgLead, TaskName
from butfor.settings import Settings
from butfor.statistics.clustered import Z_95, clustered_mean
from butfor.times import format_duration, now, rfc3339
from butfor_trainer.backtest.heuristics import HeuristicBaselines
from butfor_trainer.backtest.tasks import FEWEST_PEOPLE, tasks_after
from butfor_trainer.building import build_model, read_training_data
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.reading import read_dataset
from butfor_trainer.evaluation.cases import EvaluationSet, ItemLists, count_distinct_items, ranked_lists
from butfor_trainer.methods.task import TrainingOptions, TrainingTask

_VERDICT_PHRASES = {"better": "beats", "inconclusive": "cannot be told apart from", "worse": "loses to"}


def backtest(
    connection: Connection, settings: Settings, start: int | None, last: int, k: int, options: TrainingOptions
) -> BacktestReport:
    """Train on the earlier part of the log, and compare butfor's lists of k items with simple baselines' on the rest.

    The rest is the events from the instant `start` on, or if that is None, those of the log's `last` microseconds.
    Nothing is stored. Raises ButforError if the cut leaves nothing to train on or to test on.
    """
    options.progress("reading the log")
    whole_log, _ = read_dataset(LogReader(connection, now()), settings)
    past = PastEvents(whole_log, settings.goal_events, now())
    del whole_log  # its impressions are not needed, and may be large
    events = past.timeline.events
    cut = _choose_cut(events.timestamp, start, last)
    known_items = np.bincount(events.item[events.timestamp <= cut], minlength=len(past.catalogue.ids)) > 0
    tasks = tasks_after(cut, past, known_items, k=k)
    if not tasks:
        raise ButforError(
            f"after {rfc3339(cut + 1)}, fewer than {FEWEST_PEOPLE} people came back, or had a visit with more than one "
            "item, so there is nothing to ask: choose an earlier cut"
        )

    model = _train_until(cut, connection, settings, options=options)
    options.progress("asking")
    catalogue = past.catalogue.with_only_available(known_items)  # what is sold out or blocked today was not then
    policy = Policy("model", Eligibility(catalogue), ModelRanker(model, catalogue, past.content))
    baselines = HeuristicBaselines(past.timeline, cut, items=catalogue.ids, known=known_items)

    qualities: dict[TaskName, dict[Contender, ListQuality]] = {}
    leads: dict[TaskName, NdcgLead] = {}
    for task, cases in tasks.items():
        baseline_lists = baselines.lists(cases.queries)
        lists: dict[Contender, ItemLists] = {"butfor": ranked_lists(policy, cases.queries), **baseline_lists}
        qualities[task] = {name: _quality(cases, lists[name], int(known_items.sum())) for name in lists}
        best_baseline = max(baseline_lists, key=lambda name: qualities[task][name].ndcg)
        leads[task] = _lead(cases, lists, best_baseline)

    events_after = int((events.timestamp > cut).sum())
    return BacktestReport(
        cut=rfc3339(cut + 1),
        k=k,
        events_before=len(events) - events_after,
        events_after=events_after,
        tasks=qualities,
        leads=leads,
        conclusion=_conclusion(leads),
    )


def _choose_cut(times: Ints, start: int | None, last: int) -> int:
    """Return the last instant that is trained on, or raise ButforError unless there are events on both sides of it."""
    if not len(times):
        raise ButforError("there are no events to test on: import some with `butfor import events FILE`")
    oldest = int(times.min())
    newest = int(times.max())
    if oldest == newest:
        raise ButforError(
            "all the events have one time, so the log cannot be cut: import them with a `timestamp` column"
        )
    cut = newest - last if start is None else start - 1
    if not oldest <= cut < newest:
        flag = f"--last {format_duration(last)}" if start is None else f"--from {rfc3339(start)}"
        raise ButforError(
            f"{flag} leaves no events {'before' if cut < oldest else 'after'} the cut: "
            f"the log runs from {rfc3339(oldest)} to {rfc3339(newest)}"
        )
    return cut


def _train_until(cut: int, connection: Connection, settings: Settings, options: TrainingOptions) -> Model:
    """Train a model with the method `auto` on the log as it stood at the cut."""
    dataset, _ = read_training_data("auto", LogReader(connection, cut), settings)
    task = TrainingTask(dataset, options, past=PastEvents(dataset, settings.goal_events, cut))
    return build_model("auto", task, settings, cut).model


def _quality(cases: EvaluationSet, lists: ItemLists, item_count: int) -> ListQuality:
    """Summarise how well one recommender's lists answer a task's cases, with a 95% interval for the NDCG."""
    scores = cases.score(lists)
    ndcg, error = clustered_mean(scores.ndcg, cases.people)
    return ListQuality(
        ndcg=ndcg,
        low=max(ndcg - Z_95 * error, 0),
        high=min(ndcg + Z_95 * error, 1),
        hit_rate=(scores.hits > 0).mean(),
        mrr=scores.reciprocal_rank.mean(),
        coverage=count_distinct_items(lists) / item_count,
        cases=len(cases),
    )


def _lead(cases: EvaluationSet, lists: dict[Contender, ItemLists], baseline: Contender) -> NdcgLead:
    """Return by how much butfor's NDCG exceeds a baseline's on the same cases, with a 95% interval and a verdict."""
    gains = cases.score(lists["butfor"]).ndcg - cases.score(lists[baseline]).ndcg
    gain, error = clustered_mean(gains, cases.people)
    low = gain - Z_95 * error
    high = gain + Z_95 * error
    verdict: Literal["better", "worse", "inconclusive"] = "inconclusive"
    if low > 0:
        verdict = "better"
    elif high < 0:
        verdict = "worse"
    return NdcgLead(over=baseline, estimate=gain, low=low, high=high, verdict=verdict)


def _conclusion(leads: dict[TaskName, NdcgLead]) -> str:
    """Say in one sentence at which tasks butfor beats the best baseline, ties with it and loses to it."""
    clauses = []
    for verdict, phrase in _VERDICT_PHRASES.items():
        tasks = [task for task, lead in leads.items() if lead.verdict == verdict]
        if tasks:
            where = "every task" if len(tasks) == len(leads) > 1 else ", ".join(tasks)
            clauses.append(f"{phrase} the best free rule at {where}")
    return f"On this log, butfor {'; it '.join(clauses)}."
