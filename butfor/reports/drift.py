"""Exposure bias and drift: the shape of `butfor drift --json`. See docs/drift.md."""

from butfor.reports.report import Report


class Extremes(Report):
    """The items and attribute values that stand furthest along a direction."""

    items: list[str]
    attributes: list[str]
    user_attributes: list[str] = []


class ShiftTest(Report):
    """Whether two samples of vectors differ. If they could not be tested, `drifted` is None and `reason` says why.

    The figures are those of `butfor.statistics.shift.Shift`.
    """

    sw: float | None = None
    max_sw: float | None = None
    dsw: float | None = None
    pac_sw: float | None = None
    training: dict[str, float] = {}
    kl: float | None = None
    kl_penalty: float | None = None
    p_value: float | None = None
    drifted: bool | None
    size: float | None = None
    direction: list[float] = []  # only for bare arrays, which have nothing to name
    rows: list[int] = []  # in each sample
    reason: str | None = None
    more: Extremes | None = None  # what the second sample has more of
    less: Extremes | None = None


class DriftReport(Report):
    """The shift tests on one model's embeddings, each by the side that it compares, such as `users`."""

    model_version: int
    as_of: str
    exposure: dict[str, ShiftTest]
    drift: dict[str, ShiftTest]
    new_user_share: float | None
