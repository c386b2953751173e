"""Gauges, read at each scrape from what the worker already holds. None is kept for a worker, so a
dead one leaves none behind."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from butfor.times import SECOND, now
from butfor_service.worker import Worker

Sample = tuple[str, float | None, Mapping[str, str]]

HELP = {
    "model_version": "The version being served; 0 for none",
    "model_age_seconds": "Time since the version being served was trained",
    "model_calibrated": "Whether its scores are probabilities under uniform exposure",
    "paused": "Whether `butfor pause` is in force",
    "catalogue_items": "Available items",
    "database_up": "Whether the database answers this worker in time",
    "spool_backlog": "Commits that wait in this machine's spool",
}


class Gauges(Collector):
    def __init__(self, worker: Worker) -> None:
        self.worker = worker

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for name, value, labels in self._samples():
            if value is not None:
                if name not in families:
                    families[name] = GaugeMetricFamily(
                        f"butfor_{name}", HELP[name], labels=list(labels)
                    )
                families[name].add_metric(list(labels.values()), value)
        yield from families.values()

    def _samples(self) -> Iterator[Sample]:
        live = self.worker.live
        ranker = live.stock.ranker
        yield "model_version", ranker.model.version if ranker else 0, {}
        if ranker:
            yield "model_age_seconds", (now() - ranker.model.manifest.created_at) / SECOND, {}
            yield "model_calibrated", ranker.model.manifest.calibrated, {}
        yield "paused", live.controls.state.paused, {}
        yield "catalogue_items", len(live.stock.rules.everything.slots), {}
        yield "database_up", self.worker.link.up, {}
        yield "spool_backlog", self.worker.journal.spool.backlog(), {}
