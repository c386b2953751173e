"""The geometry of the dashboard's charts, in percent of the plot, so that they fit any screen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Scale:
    """From `low` at 0 to `high` at 100. It always holds zero."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "Scale":
        low, high = min(0, *values), max(0, *values)
        margin = (high - low) * 0.06 or 1
        return cls(low - margin, high + margin)

    def __call__(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Band:
    line: str  # SVG points
    area: str
    zero: float
    last: Mapping[str, Any]
    ticks: list[tuple[float, float]]  # distance from the top, and value
    first_time: str
    last_time: str


def band(points: Sequence[Mapping[str, Any]]) -> Band | None:
    """Of the looks that have an interval, if there are two."""
    points = [point for point in points if point["low"] is not None]
    if len(points) < 2:
        return None
    ends = [point[end] for point in points for end in ("low", "high")]
    scale = Scale.around(ends)
    times = [datetime.fromisoformat(point["as_of"]) for point in points]
    span = (times[-1] - times[0]).total_seconds()
    across = [
        100 * (time - times[0]).total_seconds() / span if span else 100 * n / (len(times) - 1)
        for n, time in enumerate(times)
    ]

    def path(name: str) -> list[str]:
        return [f"{x:.2f},{100 - scale(point[name]):.2f}" for x, point in zip(across, points, strict=True)]

    ticks = [0.0, *(end for end in (min(ends), max(ends)) if abs(scale(end) - scale(0)) > 12)]
    form = "%d %b %H:%M" if span > 600 else "%H:%M:%S"
    return Band(
        " ".join(path("estimate")),
        " ".join(path("high") + path("low")[::-1]),
        100 - scale(0),
        points[-1],
        [(100 - scale(tick), tick) for tick in ticks],
        f"{times[0]:{form}}",
        f"{times[-1]:{form}} UTC",
    )
