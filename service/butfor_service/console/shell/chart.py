"""The geometry of the console's charts. Positions are in percent of the plot, so that a chart fits any screen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from butfor.reports.lift import Comparison, Look

MARGIN = 0.06  # at each end of a scale, as a share of the values' range
MIN_TICK_DISTANCE = 12  # from the tick at zero, in percent of the plot, so that their labels do not overlap


@dataclass(frozen=True)
class ChartScale:
    """A linear map from values to positions on an axis, with `low` at 0 and `high` at 100. It always includes zero."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "ChartScale":
        """Return a scale that covers zero and all these values, with a margin at each end."""
        low = min(0, *values)
        high = max(0, *values)
        margin = (high - low) * MARGIN or 1
        return cls(low - margin, high + margin)

    def __call__(self, value: float) -> float:
        """Return a value's position on the axis, in percent from the low end, to two decimal places."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class IntervalBand:
    """The shapes and labels of a chart of a lift over time, with its interval as a band around it."""

    line: str  # the SVG points of the estimate
    area: str  # the SVG points of the band's outline
    zero: float  # the distance of the zero line from the top
    last: Look
    ticks: list[tuple[float, float]]  # each one's distance from the top, and its value
    first_time: str
    last_time: str


def interval_band(looks: Sequence[Look]) -> IntervalBand | None:
    """Lay out a chart of a lift over time, from `looks`, its successive estimates with their intervals.

    Return None if fewer than two of the looks have an interval.
    """
    looks = [look for look in looks if look.low is not None]
    if len(looks) < 2:
        return None
    lows = [look.low or 0 for look in looks]
    highs = [look.high or 0 for look in looks]
    scale = ChartScale.around(lows + highs)
    times = [datetime.fromisoformat(look.as_of) for look in looks]
    x_positions = _positions_in_time(times)

    def points(values: Sequence[float]) -> list[str]:
        return [f"{x:.2f},{100 - scale(value):.2f}" for x, value in zip(x_positions, values, strict=True)]

    tick_values = [0.0]
    for extreme in min(lows), max(highs):
        if abs(scale(extreme) - scale(0)) > MIN_TICK_DISTANCE:
            tick_values.append(extreme)
    time_format = _time_format(times[-1] - times[0])
    return IntervalBand(
        line=" ".join(points([look.estimate for look in looks])),
        area=" ".join(points(highs) + points(lows)[::-1]),
        zero=100 - scale(0),
        last=looks[-1],
        ticks=[(100 - scale(value), value) for value in tick_values],
        first_time=times[0].strftime(time_format),
        last_time=times[-1].strftime(time_format),
    )


def _positions_in_time(times: Sequence[datetime]) -> list[float]:
    """Return each time's position from 0 to 100. If the times are all the same, they are spread evenly."""
    span_seconds = (times[-1] - times[0]).total_seconds()
    if not span_seconds:
        return [100 * number / (len(times) - 1) for number in range(len(times))]
    return [100 * (time - times[0]).total_seconds() / span_seconds for time in times]


def _time_format(span: timedelta) -> str:
    """Return a format that is fine enough to tell the two ends of a time axis apart."""
    if span > timedelta(days=3):
        return "%d %b %Y"
    if span > timedelta(minutes=10):
        return "%d %b %H:%M"
    return "%H:%M:%S"


def dated_counts(first_day: date, counts: Sequence[int]) -> list[tuple[date, int]]:
    """Return each of a run of daily counts together with its date, given the date of the first."""
    return [(first_day + timedelta(days=offset), count) for offset, count in enumerate(counts)]


def shared_scale(comparisons: Iterable[Comparison]) -> ChartScale:
    """Return one scale that covers the intervals of all these comparisons' relative lifts, where they have any."""
    bounds = [0.0]
    for comparison in comparisons:
        lift = comparison.relative
        if lift and lift.low is not None:
            bounds += [lift.low, lift.high or 0]
    return ChartScale.around(bounds)
