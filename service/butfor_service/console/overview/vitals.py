"""Whether it is working: the workers' calls, and a check on each thing that can fail."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from butfor.reports.health import Check, Status
from butfor.reports.workers import Heartbeat, RecentCalls
from butfor.times import MINUTE, now
from butfor_service.admin.heartbeats import SILENT_AFTER
from butfor_service.console.shell.formats import ago, counted, sentence

MANY_FAILED, MANY_REFUSED = 0.01, 0.05  # of the calls
STALE_AFTER = 30 * MINUTE


@dataclass(frozen=True)
class Vitals:
    """What one worker knows of the whole service."""

    heartbeats: Sequence[Heartbeat]  # its own alone, if the database does not answer
    database_up: bool
    redis_up: bool | None  # None if there is none
    active_model: int | None
    lift_at: int | None  # when it was last worked out
    serving: Check  # who gets butfor's lists

    @cached_property
    def workers(self) -> list[Heartbeat]:
        """Those that have been heard from lately."""
        return [each for each in self.heartbeats if now() - each.at < SILENT_AFTER]

    @cached_property
    def calls(self) -> RecentCalls:
        """Of all of them together."""
        each = [worker.calls for worker in self.workers]
        sums = {
            name: sum(getattr(calls, name) for calls in each) for name in ("lists", "feedback", "refused", "failed")
        }
        within = sum((Counter(calls.within) for calls in each), Counter[float]())
        return RecentCalls(seconds=max(calls.seconds for calls in each), within=within, **sums)

    def latency(self, share: float) -> float | None:
        """The least of the buckets' bounds within which this share of the lists were answered."""
        within = self.calls.within
        return min((bound for bound, count in within.items() if count >= share * max(within.values())), default=None)

    @cached_property
    def checks(self) -> list[Check]:
        """Each thing that can fail."""
        parts = self._model(), self._database(), self._spool(), self._redis(), self._workers()
        return [self.serving, *parts, *self._others()]

    @property
    def status(self) -> Status:
        """The worst of theirs."""
        found = {check.status for check in self.checks}
        return "failed" if "failed" in found else "warning" if "warning" in found else "ok"

    def _model(self) -> Check:
        serving = Counter((worker.model_version, worker.model_trained_at) for worker in self.workers)
        detail = " ".join(
            (f"Version {version}, trained {ago(trained_at)}, is loaded" if trained_at else "No model is loaded")
            + (f" in {count} of {len(self.workers)} workers." if len(serving) > 1 else ".")
            for (version, trained_at), count in serving.most_common()
        )
        if faults := {version: why for worker in self.workers for version, why in worker.model_faults.items()}:
            failures = " ".join(f"Version {n} could not be loaded. {sentence(why)}" for n, why in faults.items())
            advice = "Roll back or promote another under Models, or restore its files. Workers try again by themselves."
            return Check(name="Model", status="failed", detail=f"{failures} {detail}", advice=advice)
        if any(version != self.active_model for version, _ in serving):
            return Check(
                name="Model", status="warning", detail=f"Version {self.active_model} is being loaded. {detail}"
            )
        fallback = " Lists are the old recommender's, filled up with best sellers." * (self.active_model is None)
        return Check(name="Model", status="ok", detail=detail + fallback)

    def _database(self) -> Check:
        if self.database_up:
            return Check(name="Database", status="ok", detail="It answers.")
        return Check(
            name="Database",
            status="failed",
            detail="It does not answer. Lists are still served, and what is logged waits in the spool.",
            advice="`butfor doctor` says why. Keep each replica's `BUTFOR_HOME` until its spool is empty.",
        )

    def _spool(self) -> Check:
        homes = {(each.host, each.home): each for each in sorted(self.workers, key=lambda each: each.at)}.values()
        waiting, set_aside = sum(each.spool_backlog for each in homes), sum(each.set_aside for each in homes)
        detail = (
            f"It holds {counted(waiting, 'write')} for the database." if waiting else "Nothing waits for the database."
        )
        if set_aside:
            detail += f" The database refuses {counted(set_aside, 'row')}, now set aside."
            return Check(name="Spool", status="warning", detail=detail, advice="The service's log says why.")
        return Check(name="Spool", status="warning" if waiting else "ok", detail=detail)

    def _redis(self) -> Check:
        if self.redis_up is False:
            detail = "It does not answer, so people's histories are read from the database."
            return Check(name="Redis", status="warning", detail=detail, advice="`butfor doctor` says why.")
        return Check(
            name="Redis", status="ok", detail="It answers." if self.redis_up else "None is set, and none is needed."
        )

    def _workers(self) -> Check:
        if not self.database_up:
            return Check(name="Workers", status="warning", detail="With no database, only this one can be heard from.")
        hosts = len({worker.host for worker in self.workers})
        detail = f"{len(self.workers)} running, on {counted(hosts, 'machine')}."
        silent = [
            f"{each.name} was last heard from {ago(each.at)}." for each in self.heartbeats if each not in self.workers
        ]
        return Check(name="Workers", status="warning" if silent else "ok", detail=" ".join([detail, *silent]))

    def _others(self) -> Iterator[Check]:
        """Those that are mentioned only when something is wrong."""
        calls, total = self.calls, self.calls.lists + self.calls.feedback
        if calls.failed > MANY_FAILED * total:
            detail = f"{counted(calls.failed, 'call')} failed lately."
            yield Check(name="Errors", status="failed", detail=detail, advice="The service's log says why.")
        if calls.refused > MANY_REFUSED * total:
            detail = f"{counted(calls.refused, 'call')} had a wrong key or field, or came too fast."
            yield Check(name="Refusals", status="warning", detail=detail, advice="Each one's answer names the cause.")
        if self.lift_at and now() - self.lift_at > STALE_AFTER:
            detail = f"Results were last worked out {ago(self.lift_at)}, so no harmful variant would be stopped."
            yield Check(name="Reports", status="warning", detail=detail, advice="The service's log says why.")
