"""How good a model is. A version's manifest keeps these, and `evaluate` and `compare` print them."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from butfor.reports.report import Report


class Metrics(Report):
    """How well predicted chances fit 0/1 rewards. A figure that the rows cannot give is None.

    A lift is the share of the loss saved against always predicting these rows' own rate.
    """

    auc: float | None = None
    nll: float | None = None
    mse: float | None = None
    nll_lift: float | None = None
    mse_lift: float | None = None
    ndcg_at_5: float | None = None

    @classmethod
    def of(cls, figures: Mapping[str, object], **more: Any) -> Self:
        """With every metric given, if only as None."""
        return cls.model_validate({**dict.fromkeys(Metrics.model_fields), **figures, **more})


class Evaluation(Metrics):
    """One version's metrics on a file."""

    version: int
    rows: int
    rows_with_unknown_ids: int


class MethodResult(Metrics):
    """One method's mean metrics over seeds, or the `reason` that it has none."""

    method: str
    sd: Metrics
    reason: str | None


class CurvePoint(MethodResult):
    """A method's result with only so many uniform rows to learn from."""

    uniform_rows: int


class MethodComparison(Report):
    """Methods side by side."""

    seeds: int
    methods: list[MethodResult]
    curve: list[CurvePoint]


class CalibrationBin(Report):
    """The predicted and the observed reward rate, of rows with like scores."""

    rows: int
    predicted: float
    observed: float


class UpliftDecile(Report):
    """What showing an item was predicted to cause, and what it did cause, in a tenth of the held-out rows."""

    decile: int
    shown_rows: int
    predicted: float
    shown: float
    unshown: float
    uplift: float
    low: float
    high: float


class Verdict(Report):
    """What the gate made of a version."""

    outcome: Literal["passed", "worse", "undecided"]
    reason: str
