"""Gauges, read at each scrape from what the worker already holds. None is kept for a worker, so a
dead one leaves none behind."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from butfor.storage.reports import DRIFT, LIFT
from butfor.times import SECOND, now
from butfor_service.worker import Worker

Sample = tuple[str, float | None, Mapping[str, str]]

HELP = {
    "model_version": "The version being served; 0 for none",
    "model_age_seconds": "Time since the version being served was trained",
    "model_calibrated": "Whether its scores are probabilities under uniform exposure",
    "paused": "Whether `butfor pause` is in force",
    "catalogue_items": "Available items",
    "database_up": "Whether the database takes this worker's writes in time",
    "spool_backlog": "Commits that wait in this machine's spool",
    "exploration_epsilon": "The share of the model arm's recommendations that explore",
    "report_age_seconds": "Time since a stored report was worked out",
    "experiment_running": "Whether the latest experiment is running",
    "experiment_users": "Enrolled users, by whether their horizon has closed",
    "sample_ratio_ok": "Whether the arms' sizes fit their shares",
    "lift_absolute": "The difference per user, and its confidence sequence",
    "lift_relative": "The same, as a share of the other arm's mean",
    "lift_verdict": "1 for better, -1 for worse, 0 for inconclusive",
    "lift_extra_revenue": "Over the arm's users, within their horizon",
    "reward_rate": "Of recent ranked and explored impressions",
    "exploration_cost_ratio": "The share of rewards that exploring gave up",
    "named_events": "The last hour's events that name a recommendation",
    "unmatched_events": "Those of them whose recommendation is not in the log",
    "shift_distance": "PAC-SW on held-out rows",
    "shift_size": "PAC-SW beyond chance, in standard deviations",
    "shift_p_value": "Of the permutation test",
}


class Gauges(Collector):
    def __init__(self, worker: Worker) -> None:
        self.worker = worker

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for name, value, labels in self._samples():
            if value is not None:
                if name not in families:
                    families[name] = GaugeMetricFamily(f"butfor_{name}", HELP[name], labels=list(labels))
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
        yield "database_up", self.worker.link.writable, {}
        yield "spool_backlog", self.worker.journal.spool.backlog(), {}
        yield "exploration_epsilon", self.worker.settings.epsilon, {}
        for name, computed_at in live.report_times.items():
            yield "report_age_seconds", (now() - computed_at) / SECOND, {"report": name}
        if stored := live.reports.get(LIFT):
            yield from _exploration(stored["lift"]["exploration"])
            if stored["lift"]["experiment"] is not None:
                yield from _experiment(stored["lift"])
        if drift := live.reports.get(DRIFT):
            yield from _shifts(drift)


def _exploration(report: Mapping[str, Any]) -> Iterator[Sample]:
    yield "named_events", report["unmatched_events"]["named"], {}
    yield "unmatched_events", report["unmatched_events"]["unmatched"], {}
    if not report["reason"]:
        for side in "ranked", "explored":
            yield "reward_rate", report[side]["reward_rate"], {"impressions": side}
        yield "exploration_cost_ratio", report["cost"]["share_of_rewards"], {}


def _experiment(lift: Mapping[str, Any]) -> Iterator[Sample]:
    experiment = {"experiment": lift["experiment"]}
    yield "experiment_running", lift["running"], experiment
    yield "sample_ratio_ok", lift["sample_ratio_ok"], experiment
    for arm, totals in lift["arms"].items():
        for state, key in ("closed", "users"), ("pending", "pending"):
            yield "experiment_users", totals[key], experiment | {"arm": arm, "state": state}
    for each in lift["comparisons"]:
        labels = experiment | {name: each[name] for name in ("arm", "against", "metric")}
        yield "lift_verdict", {"better": 1, "worse": -1, "inconclusive": 0}[each["verdict"]], labels
        for figure in "absolute", "relative", "extra_revenue":
            for bound in ("estimate", "low", "high") if each.get(figure) else ():
                yield f"lift_{figure}", each[figure][bound], labels | {"bound": bound}


def _shifts(report: Mapping[str, Any]) -> Iterator[Sample]:
    for kind in "exposure", "drift":
        for side, found in report[kind].items():
            for name, key in ("distance", "pac_sw"), ("size", "size"), ("p_value", "p_value"):
                yield f"shift_{name}", found.get(key), {"kind": kind, "side": side}
