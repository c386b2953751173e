"""The shape in which `butfor models` reports model versions."""

from butfor.reports.quality import Metrics, Verdict
from butfor.reports.report import Report


class VersionSummary(Report):
    """One model version's entry in the registry: how it was trained, how it did, and whether it is active."""

    version: int
    method: str
    active: bool
    pruned: bool
    created_at: str
    calibrated: bool
    metrics: Metrics
    gate: Verdict
