"""Model versions as `butfor models` reports them."""

from butfor.reports.quality import Metrics, Verdict
from butfor.reports.report import Report


class VersionSummary(Report):
    """One version's line in the registry."""

    version: int
    method: str
    active: bool
    pruned: bool
    created_at: str
    calibrated: bool
    metrics: Metrics
    gate: Verdict
