"""The last few minutes of one worker's counters, which themselves only ever rise."""

import time
from collections import Counter, deque

from butfor.reports.workers import RecentCalls
from butfor_service.monitoring import metrics

SAMPLE_SECONDS = 10
WINDOW_SECONDS = 300
_KINDS = {"/v1/recommendations": "lists", "/v1/pages": "lists", "/v1/feedback": "feedback", "/v1/segment": "feedback"}

Counts = Counter[str | float]  # by the name of a field of RecentCalls, or by a bound of the latencies' buckets


class RecentTraffic:
    """Remembers how the counters stood."""

    def __init__(self) -> None:
        self._samples = deque[tuple[float, Counts]](maxlen=WINDOW_SECONDS // SAMPLE_SECONDS)
        self.sample()

    def sample(self) -> None:
        """To be called every SAMPLE_SECONDS."""
        self._samples.append((time.monotonic(), _counts()))

    def calls(self) -> RecentCalls:
        """Since the oldest sample."""
        then, before = self._samples[0]
        since = _counts() - before
        totals = {name: count for name, count in since.items() if isinstance(name, str)}
        within = {bound: count for bound, count in since.items() if isinstance(bound, float)}
        return RecentCalls.model_validate({"seconds": time.monotonic() - then, "within": within, **totals})


def _counts() -> Counts:
    counts: Counts = Counter()
    for family in *metrics.REQUESTS.collect(), *metrics.LATENCY.collect():
        for name, labels, value, *_ in family.samples:
            kind = _KINDS.get(labels["route"])
            if name.endswith("_bucket") and kind == "lists":
                counts[float(labels["le"])] += int(value)
            elif name.endswith("_total"):
                status = int(labels["status"])
                if kind:
                    counts[kind] += int(value)
                # A wrong key or an overload is refused before it has a route.
                if status >= 400 and (kind or (labels["route"] == "other" and status != 404)):
                    counts["failed" if status >= 500 else "refused"] += int(value)
    return counts
