"""The shape of the report that `butfor backtest` gives."""

from typing import Literal

from butfor.reports.report import Report

TaskName = Literal["next_visit", "new_to_them", "rest_of_basket", "next_in_visit"]
Contender = Literal["butfor", "trending", "own_history", "neighbours"]


class ListQuality(Report):
    """How well one recommender's lists did at one task of a backtest. `low` and `high` are NDCG's 95% interval."""

    ndcg: float
    low: float
    high: float
    hit_rate: float
    mrr: float
    coverage: float  # the share of the items that its lists showed
    cases: int


class NdcgLead(Report):
    """The lead of butfor's NDCG over that of the best simple rule, on the same cases, with a 95% interval."""

    over: Contender
    estimate: float
    low: float
    high: float
    verdict: Literal["better", "worse", "inconclusive"]


class BacktestReport(Report):
    """How butfor, trained on the log up to the instant `cut`, did on the later events against simple heuristics."""

    cut: str  # an instant, in RFC 3339
    k: int  # the length of each list
    events_before: int
    events_after: int
    tasks: dict[TaskName, dict[Contender, ListQuality]]
    leads: dict[TaskName, NdcgLead]
    conclusion: str
