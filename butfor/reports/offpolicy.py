"""The shape of the report on what another policy would have earned, which `butfor ope --json` prints."""

from butfor.reports.report import Report
from butfor.statistics.lift import Interval


class OffPolicyReport(Report):
    """The reward per impression that a policy would have earned, by each estimator of `butfor.statistics.offpolicy`."""

    rows: int
    logged_reward_rate: float
    effective_sample_size: float
    mean_weight: float
    ips: Interval | None
    clipped_ips: Interval | None
    snips: Interval | None
    dr: Interval | None
    reason: str | None  # why there is no estimate, or no interval
    notes: list[str]
