"""The shapes of the figures on how good a model is, which manifests store and `evaluate` and `compare` print."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from butfor.reports.report import Report


class Metrics(Report):
    """How well predicted chances fit 0/1 rewards. A figure that the rows cannot give is None.

    `nll_lift` and `mse_lift` are each the share of the loss saved against always predicting these rows' own rate.
    """

    auc: float | None = None
    nll: float | None = None
    mse: float | None = None
    nll_lift: float | None = None
    mse_lift: float | None = None
    ndcg_at_5: float | None = None

    @classmethod
    def of(cls, figures: Mapping[str, object], **more: Any) -> Self:
        """Build the report from these figures and further fields, with every missing metric explicitly set to None.

        The report's JSON then lists every metric.
        """
        return cls.model_validate({**dict.fromkeys(Metrics.model_fields), **figures, **more})


class VersionEvaluation(Metrics):
    """One model version's metrics on a file of impressions."""

    version: int
    rows: int
    rows_with_unknown_ids: int


class MethodResult(Metrics):
    """One training method's mean metrics over several seeds, or the `reason` that it has none."""

    method: str
    sd: Metrics  # the standard deviations over the seeds
    reason: str | None


class CurvePoint(MethodResult):
    """One point of a learning curve: a method's result when it has only so many uniform rows to learn from."""

    uniform_rows: int


class MethodComparison(Report):
    """The results of several training methods on the same data, side by side."""

    seeds: int
    methods: list[MethodResult]
    curve: list[CurvePoint]


class CalibrationBin(Report):
    """The predicted and the observed reward rate in one group of rows with similar scores."""

    rows: int
    predicted: float
    observed: float


class Verdict(Report):
    """The promotion gate's judgement of a new model version, with its reason."""

    outcome: Literal["passed", "worse", "undecided"]
    reason: str
