"""The last few minutes of one worker's traffic, worked out from counters that themselves only ever rise."""

import time
from collections import Counter, deque
from http import HTTPStatus
from typing import NamedTuple

from butfor.reports.workers import RecentCalls
from butfor_service.monitoring import metrics

SAMPLE_SECONDS = 10
WINDOW_SECONDS = 300

# The field of `RecentCalls` that counts each of the shop's routes.
_KIND_OF_ROUTE = {
    "/v1/recommendations": "lists",
    "/v1/pages": "lists",
    "/v1/feedback": "feedback",
    "/v1/segment": "feedback",
}


class _CounterSample(NamedTuple):
    """How this worker's counters stood at one instant."""

    taken_at: float  # by the monotonic clock
    calls: Counter[str]  # by the name of a field of `RecentCalls`
    answered_within: Counter[float]  # calls for lists, by a bound on their latency in seconds


class RecentTraffic:
    """Samples of how this worker's counters stood over the last five minutes."""

    def __init__(self) -> None:
        self._samples = deque[_CounterSample](maxlen=WINDOW_SECONDS // SAMPLE_SECONDS)
        self.sample()

    def sample(self) -> None:
        """Record how the counters stand now, and forget the oldest sample. Call this every SAMPLE_SECONDS."""
        self._samples.append(_take_sample())

    def calls(self) -> RecentCalls:
        """Return the counts and latencies of the shop's calls to this worker since the oldest sample."""
        oldest = self._samples[0]
        latest = _take_sample()
        return RecentCalls.model_validate(
            {
                "seconds": latest.taken_at - oldest.taken_at,
                "within": dict(latest.answered_within - oldest.answered_within),
                **(latest.calls - oldest.calls),
            }
        )


def _take_sample() -> _CounterSample:
    return _CounterSample(time.monotonic(), _count_calls(), _count_latencies())


def _count_calls() -> Counter[str]:
    """Return how many of the shop's calls this worker has had of each kind, and how many it refused or failed."""
    counts = Counter[str]()
    for family in metrics.REQUESTS.collect():
        for sample in family.samples:
            if sample.name.endswith("_total"):
                for name in _fields_that_count(sample.labels["route"], int(sample.labels["status"])):
                    counts[name] += int(sample.value)
    return counts


def _fields_that_count(route: str, status: int) -> list[str]:
    """Return the fields of `RecentCalls` in which a call to this route, answered with this status, is counted."""
    kind = _KIND_OF_ROUTE.get(route)
    names = [kind] if kind else []
    # A wrong key or an overload is refused before the call has a route.
    may_be_the_shops = kind is not None or (route == "other" and status != HTTPStatus.NOT_FOUND)
    if may_be_the_shops and status >= HTTPStatus.BAD_REQUEST:
        names.append("failed" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "refused")
    return names


def _count_latencies() -> Counter[float]:
    """Return how many calls for lists this worker has answered within each of the histogram's bounds."""
    counts = Counter[float]()
    for family in metrics.LATENCY.collect():
        for sample in family.samples:
            if sample.name.endswith("_bucket") and _KIND_OF_ROUTE.get(sample.labels["route"]) == "lists":
                counts[float(sample.labels["le"])] += int(sample.value)
    return counts
