"""Storing a new version, and deciding whether it goes live."""

from contextlib import suppress
from typing import Literal

from butfor.database.database import FAILURES, Database
from butfor.database.state import State, read_state
from butfor.errors import ButforError
from butfor.model import registry
from butfor.model.model import Model
from butfor.model.store import ModelStore
from butfor.reports.quality import Verdict
from butfor.reports.training import TrainingReport

# A person's run is promoted unless it is clearly worse; a scheduled one only if it passes.
Promotion = Literal["never", "by a person", "scheduled"]


def publish(
    database: Database, store: ModelStore, model: Model, promotion: Promotion, rival: int | None
) -> TrainingReport:
    """Save the model, give it the next version number, and perhaps promote it. `rival` is the version
    that was active when the run began, which the gate has compared it with."""
    with database.read() as connection:
        namespace = read_state(connection).namespace
    folder, manifest = store.save(model, namespace)
    try:
        with database.write() as connection:
            version = registry.register(connection, folder, manifest)
            promoted, reason = _decide(read_state(connection), version, manifest.gate, promotion, rival)
            if promoted:
                registry.promote(connection, version, "scheduled training" if promotion == "scheduled" else "training")
    except (ButforError, *FAILURES):
        with suppress(ButforError, *FAILURES), database.read() as connection:  # a commit may land though it failed
            store.remove({folder} - {each.folder for each in registry.versions(connection)})
        raise
    facts = manifest.model_dump(include=set(TrainingReport.model_fields))
    return TrainingReport(version=version, promoted=promoted, reason=reason, **facts)


def _decide(state: State, version: int, verdict: Verdict, promotion: Promotion, rival: int | None) -> tuple[bool, str]:
    if promotion == "never":
        return False, "--no-promote was given"
    if state.active_model is None:
        return True, "it is the first version" if version == 1 else "no other version is active"
    if promotion == "scheduled" and state.rolled_back:
        return False, "a rollback is in force until a person promotes a version"
    if state.active_model != rival:
        return False, f"version {state.active_model} was made active while it was being trained"
    allowed = ("passed",) if promotion == "scheduled" else ("passed", "undecided")
    return verdict.outcome in allowed, verdict.reason
