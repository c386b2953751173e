"""The shape of the report that `butfor train` gives."""

from butfor.reports.caused import CausedSales, PlacementReadiness
from butfor.reports.quality import Metrics, Verdict
from butfor.reports.report import Report


class TrainingReport(Report):
    """A newly trained model version: what it learned from, how it did, and whether it went live."""

    version: int
    promoted: bool
    reason: str  # why it was promoted, or was not
    method: str
    calibrated: bool
    counts: dict[str, int]
    metrics: Metrics
    gate: Verdict
    placements: list[PlacementReadiness]
    caused_sales: CausedSales | None  # its `objective` gives the unit of the placements' gains
    notes: list[str]
