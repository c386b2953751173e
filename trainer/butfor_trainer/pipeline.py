"""One training run: read the log, fit, judge, publish."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from butfor.errors import ButforError
from butfor.ids import UNKNOWN
from butfor.model.manifest import Manifest, Verdict
from butfor.model.model import CONTROL, OUTCOME, SHOWN, TREATMENT, Model
from butfor.model.scorer import Scorer
from butfor.model.store import ModelStore
from butfor.settings import Settings
from butfor.storage import registry
from butfor.storage.database import Database
from butfor.storage.state import State, read_state
from butfor.times import format_duration, now
from butfor_trainer import team
from butfor_trainer.data.goals import Goals
from butfor_trainer.data.holdout import gate_rows
from butfor_trainer.data.log import Impressions, Log, count
from butfor_trainer.data.reading import read_log, rows_of
from butfor_trainer.finishing import finish
from butfor_trainer.indexing import build_index
from butfor_trainer.judging import gate, metrics
from butfor_trainer.judging.uplift import uplift_by_decile
from butfor_trainer.methods import by_name
from butfor_trainer.methods.factorisation import Learner
from butfor_trainer.methods.recipes import RECIPES
from butfor_trainer.methods.task import Options, Task

# A person's run is promoted unless it is clearly worse; a scheduled one only if it passes.
Promotion = Literal["never", "by a person", "scheduled"]


@dataclass(frozen=True)
class Run:
    method: str = "auto"
    options: Options = field(default_factory=Options)
    validation: pl.DataFrame | None = None
    promotion: Promotion = "by a person"


@dataclass(frozen=True)
class Trained:
    version: int
    manifest: Manifest
    promoted: bool
    reason: str

    def summary(self) -> dict[str, object]:
        shown = {"method", "calibrated", "counts", "metrics", "gate", "notes"}
        facts = self.manifest.model_dump(include=shown)
        return {"version": self.version, "promoted": self.promoted, "reason": self.reason, **facts}


def train(database: Database, settings: Settings, run: Run) -> Trained | None:
    """Under torchrun only the first process publishes, and the others return None."""
    with database.lock("training") if team.rank() == 0 else nullcontext():
        return train_holding_lock(database, settings, run)


def train_holding_lock(database: Database, settings: Settings, run: Run) -> Trained | None:
    run.options.progress("reading the log")
    as_of = team.gather(now())[0]
    log = _read(database, settings, run, as_of)
    validation = None if run.validation is None else rows_of(run.validation, log.users, log.items)
    held_out = gate_rows(log, log.impressions) if validation is None else validation
    uplift_rows = gate_rows(log, log.shown), gate_rows(log, log.unshown)
    if validation is None:
        log = log.without(Impressions.joined(held_out, *uplift_rows))
    else:  # its rows are not among the log's impressions, but its clicks may be among the events
        log = log.without(Impressions.joined(*uplift_rows))
        log = replace(log, events=log.events[~log.events.among(validation)])

    fitted = by_name.fit(run.method, Task(log, run.options, validation))
    scorers = {
        name: scorer if name in (CONTROL, TREATMENT) else finish(scorer, log) for name, scorer in fitted.scorers.items()
    }
    counts = _counts(log, held_out)
    biases = _biases_alone(log, run.options) if len(held_out) else None
    if team.rank():
        return None

    store = ModelStore(settings)
    logits = scorers[OUTCOME].logits(held_out.user, held_out.item)
    manifest = Manifest(
        method=run.method,
        seed=run.options.seed,
        created_at=now(),
        watermark=as_of,
        reward=settings.reward_rule,
        calibrated=fitted.calibrated,
        counts=counts,
        hyperparameters=fitted.hyperparameters,
        signals=fitted.signals,
        metrics=metrics.evaluate(logits, held_out.reward, held_out.user),
        calibration=metrics.calibration(logits, held_out.reward),
        uplift=uplift_by_decile(scorers, *uplift_rows) if SHOWN in scorers else [],
        gate=_judge(database, store, log, held_out, scorers[OUTCOME], biases),
        notes=fitted.notes,
    )
    run.options.progress("building the index")
    indexes = {n: build_index(scorers[n], run.options.seed) for n in (OUTCOME, SHOWN) if n in scorers}
    vocabularies = log.user_features.vocabulary, log.item_features.vocabulary
    model = Model(manifest, log.users, log.items, scorers, indexes, *vocabularies)
    return _publish(database, store, model, run.promotion)


def _read(database: Database, settings: Settings, run: Run, as_of: int) -> Log:
    with database.read() as connection:
        if run.method == "auto":
            goals = Goals(connection, settings, as_of)
            log = read_log(connection, settings, as_of, goals.user_ids)
            ids, seed = (log.users, log.items), run.options.seed
            log = replace(log, shown=goals.shown(*ids), unshown=goals.unshown(*ids, seed))
        else:
            log = read_log(connection, settings, as_of)
    if not count(log.impressions) and not count(log.events):
        raise ButforError(
            "there is nothing to learn from. Import a log with `butfor import impressions FILE` "
            "(user_id,item_id,reward) or `butfor import events FILE` (user_id,item_id; of type "
            f"{', '.join(settings.reward_events)}). What the service has shown counts once its "
            f"attribution window of {format_duration(settings.attribution_window)} has closed"
        )
    return log


def _counts(log: Log, held_out: Impressions) -> dict[str, int]:
    rows = log.impressions
    return {
        "users": len(log.users),
        "items": len(log.items),
        "control": count(~rows.uniform),
        "uniform": count(rows.uniform),
        "rewarded": count(rows.reward),
        "liked_in_events": count(log.events),
        "held_out": len(held_out),
    }


def _biases_alone(log: Log, options: Options) -> Scorer:
    options.progress("fitting biases alone, for the gate")
    learner = Learner(RECIPES["bias"], log, replace(options, optimiser="adam"))
    return learner.fit(learner.default()).scorer()


def _judge(
    database: Database, store: ModelStore, log: Log, rows: Impressions, scorer: Scorer, biases: Scorer | None
) -> Verdict:
    rivals = {}
    with database.read() as connection:
        active = [version for version in registry.versions(connection) if version.active]
    for version in active if len(rows) else ():
        with suppress(ButforError):  # a damaged version is no rival
            model = store.load(version)
            users = np.append(model.users.find_all(log.users), UNKNOWN)[rows.user]
            items = np.append(model.items.find_all(log.items), UNKNOWN)[rows.item]
            rivals[f"version {version.version}"] = model.scorers[OUTCOME].logits(users, items)
    if biases:
        rivals["biases alone"] = biases.logits(rows.user, rows.item)
    logits = scorer.logits(rows.user, rows.item)
    levels = scorer.users[rows.user] @ scorer.items.mean(axis=0)
    return gate.judge(rows, logits, logits - levels, rivals)


def _publish(database: Database, store: ModelStore, model: Model, promotion: Promotion) -> Trained:
    with database.read() as connection:
        owner = read_state(connection).label
    folder, manifest = store.save(model, owner)
    with database.write() as connection:
        version = registry.register(connection, folder, manifest)
        promoted, reason = _decide(read_state(connection), version, manifest.gate, promotion)
        if promoted:
            registry.promote(connection, version)
    return Trained(version, manifest, promoted, reason)


def _decide(state: State, version: int, verdict: Verdict, promotion: Promotion) -> tuple[bool, str]:
    if promotion == "never":
        return False, "--no-promote was given"
    if version == 1:
        return True, "it is the first version"
    if promotion == "scheduled" and state.rolled_back:
        return False, "a rollback is in force until a person promotes a version"
    allowed = ("passed",) if promotion == "scheduled" else ("passed", "undecided")
    return verdict.outcome in allowed, verdict.reason
