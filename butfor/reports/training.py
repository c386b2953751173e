"""What `butfor train` reports."""

from butfor.reports.quality import Metrics, Verdict
from butfor.reports.report import Report


class TrainingReport(Report):
    """A new version: what it learned from, how it did, and whether it went live."""

    version: int
    promoted: bool
    reason: str  # why it was promoted, or was not
    method: str
    calibrated: bool
    counts: dict[str, int]
    metrics: Metrics
    gate: Verdict
    notes: list[str]
