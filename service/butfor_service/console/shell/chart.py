"""The geometry of the console's charts, in percent of the plot, so that they fit any screen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from butfor.reports.lift import Comparison, Look


@dataclass(frozen=True)
class Scale:
    """From `low` at 0 to `high` at 100. It always holds zero."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "Scale":
        """One that holds these values, with a margin."""
        low, high = min(0, *values), max(0, *values)
        margin = (high - low) * 0.06 or 1
        return cls(low - margin, high + margin)

    def __call__(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Band:
    """A lift over time with its interval, ready to draw."""

    line: str  # SVG points
    area: str
    zero: float
    last: Look
    ticks: list[tuple[float, float]]  # distance from the top, and value
    first_time: str
    last_time: str


def band(looks: Sequence[Look]) -> Band | None:
    """Of the looks that have an interval, if there are two."""
    looks = [look for look in looks if look.low is not None]
    if len(looks) < 2:
        return None
    lows, highs = [look.low or 0 for look in looks], [look.high or 0 for look in looks]
    scale = Scale.around(lows + highs)
    times = [datetime.fromisoformat(look.as_of) for look in looks]
    span = (times[-1] - times[0]).total_seconds()
    across = [
        100 * (time - times[0]).total_seconds() / span if span else 100 * n / (len(times) - 1)
        for n, time in enumerate(times)
    ]

    def path(values: Sequence[float]) -> list[str]:
        return [f"{x:.2f},{100 - scale(value):.2f}" for x, value in zip(across, values, strict=True)]

    ticks = [0.0, *(end for end in (min(lows), max(highs)) if abs(scale(end) - scale(0)) > 12)]
    form = "%d %b %Y" if span > 3 * 86_400 else "%d %b %H:%M" if span > 600 else "%H:%M:%S"
    return Band(
        " ".join(path([look.estimate for look in looks])),
        " ".join(path(highs) + path(lows)[::-1]),
        100 - scale(0),
        looks[-1],
        [(100 - scale(tick), tick) for tick in ticks],
        f"{times[0]:{form}}",
        f"{times[-1]:{form}}",
    )


def days(first: date, counts: Sequence[int]) -> list[tuple[date, int]]:
    """Each count with its day."""
    return [(first + timedelta(days=n), count) for n, count in enumerate(counts)]


def shared_scale(comparisons: Iterable[Comparison]) -> Scale:
    """One for all of their relative lifts that have bounds."""
    bounded = (each.relative for each in comparisons if each.relative and each.relative.low is not None)
    return Scale.around([0, *(end or 0 for each in bounded for end in (each.low, each.high))])
