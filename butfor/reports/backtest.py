"""What `butfor backtest` reports."""

from typing import Literal

from butfor.reports.report import Report

TaskName = Literal["next_visit", "new_to_them", "rest_of_basket", "next_in_visit"]
Contender = Literal["butfor", "trending", "own_history", "neighbours"]


class ListQuality(Report):
    """How well one contender's lists did at one task. `low` and `high` bound NDCG, at 95%."""

    ndcg: float
    low: float
    high: float
    hit_rate: float
    mrr: float
    coverage: float  # the share of the items that its lists showed
    cases: int


class Lead(Report):
    """butfor's NDCG less that of the best free rule, on the same cases, with a 95% interval."""

    over: Contender
    estimate: float
    low: float
    high: float
    verdict: Literal["better", "worse", "inconclusive"]


class BacktestReport(Report):
    """butfor, trained on the log before a cut, against rules that a shop has for free."""

    cut: str
    k: int
    events_before: int
    events_after: int
    tasks: dict[TaskName, dict[Contender, ListQuality]]
    leads: dict[TaskName, Lead]
    conclusion: str
