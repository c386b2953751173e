"""One training run: read the log, hold rows out, fit, evaluate, publish."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from butfor.arrays import Bools
from butfor.database.database import Database
from butfor.errors import ButforError
from butfor.ids import UNKNOWN
from butfor.log.reader import LogReader
from butfor.model import registry
from butfor.model.manifest import Manifest
from butfor.model.model import CONTROL, OUTCOME, SHOWN, TREATMENT, Model
from butfor.model.registry import Version
from butfor.model.scorer import Scorer
from butfor.model.store import ModelStore
from butfor.reports.training import TrainingReport
from butfor.settings import Settings
from butfor.times import format_duration, now
from butfor_trainer import distributed
from butfor_trainer.data.dataset import Arrivals, Dataset, Impressions, count_across_ranks
from butfor_trainer.data.goals import Goals
from butfor_trainer.data.reading import read_dataset
from butfor_trainer.evaluation import gate, metrics
from butfor_trainer.evaluation.held_out import HeldOut
from butfor_trainer.evaluation.uplift import uplift_by_decile
from butfor_trainer.fitting.cold_start import with_cold_start
from butfor_trainer.fitting.indexing import build_index
from butfor_trainer.methods import by_name
from butfor_trainer.methods.factorisation import Learner
from butfor_trainer.methods.recipes import RECIPES
from butfor_trainer.methods.task import Options, Task
from butfor_trainer.publishing import Promotion, publish


@dataclass(frozen=True)
class Run:
    """What a person or a schedule asks of one training run."""

    method: str = "auto"
    options: Options = field(default_factory=Options)
    validation: pl.DataFrame | None = None
    promotion: Promotion = "by a person"


@dataclass(frozen=True)
class _Split:
    """The log, divided into what is fitted and what is not."""

    training: Dataset
    held_out: HeldOut
    active: Version | None
    unseen_by_active: Bools  # for each of the held-out rows
    notes: list[str]


def train(database: Database, settings: Settings, run: Run) -> TrainingReport | None:
    """Under torchrun only rank 0 publishes, and the others return None."""
    with database.lock("training") if distributed.rank() == 0 else nullcontext():
        return train_holding_lock(database, settings, run)


def train_holding_lock(database: Database, settings: Settings, run: Run) -> TrainingReport | None:
    """As `train`, for a caller that has taken the training lock."""
    run.options.progress("reading the log")
    watermark = distributed.all_gather(now())[0]
    with database.read() as connection:
        split = _split(LogReader(connection, watermark), settings, run)
    dataset, held_out, rows = split.training, split.held_out, split.held_out.rows

    fitted = by_name.fit(run.method, Task(dataset, run.options, rows if held_out.validation else None))
    scorers = {
        name: scorer if name in (CONTROL, TREATMENT) else with_cold_start(scorer, dataset)
        for name, scorer in fitted.scorers.items()
    }
    counts = _counts(dataset, rows)
    biases = _biases_alone(dataset, run.options) if len(rows) else None
    if distributed.rank():
        return None

    store, outcome = ModelStore(settings), scorers[OUTCOME]
    logits = outcome.logits(rows.user, rows.item)
    user_means = outcome.users[rows.user] @ outcome.items.mean(axis=0)
    manifest = Manifest(
        method=run.method,
        seed=run.options.seed,
        created_at=now(),
        watermark=watermark,
        reward=settings.reward_rule,
        calibrated=fitted.calibrated,
        validation=held_out.validation,
        counts=counts,
        hyperparameters=fitted.hyperparameters,
        signals=fitted.signals,
        metrics=metrics.evaluate(logits, rows.reward, rows.user),
        calibration=metrics.calibration(logits, rows.reward),
        uplift=uplift_by_decile(scorers, held_out.shown, held_out.unshown) if SHOWN in scorers else [],
        gate=gate.verdict(rows, logits, logits - user_means, _rivals(store, split, biases) if biases else []),
        notes=split.notes + fitted.notes,
    )
    run.options.progress("building the index")
    indexes = {name: build_index(scorers[name], run.options.seed) for name in (OUTCOME, SHOWN) if name in scorers}
    vocabularies = dataset.user_features.vocabulary, dataset.item_features.vocabulary
    model = Model(manifest, dataset.users, dataset.items, scorers, indexes, *vocabularies)
    return publish(database, store, model, run.promotion, rival=split.active.version if split.active else None)


def _read(log: LogReader, settings: Settings, run: Run) -> tuple[Dataset, Arrivals]:
    """Only `auto` models goal events."""
    goals = Goals(log, settings) if run.method == "auto" else None
    dataset, arrivals = read_dataset(log, settings, goals.user_ids if goals else ())
    if not count_across_ranks(arrivals):
        raise ButforError(
            "there is nothing to learn from. Import a log with `butfor import impressions FILE` "
            "(user_id,item_id,reward) or `butfor import events FILE` (user_id,item_id; of type "
            f"{', '.join(settings.reward_events)}). What the service has shown counts once its "
            f"attribution window of {format_duration(settings.attribution_window)} has closed"
        )
    if goals:
        ids = dataset.users, dataset.items
        dataset = replace(dataset, goal_shown=goals.shown(*ids), goal_unshown=goals.unshown(*ids, run.options.seed))
    return dataset, arrivals


def _split(log: LogReader, settings: Settings, run: Run) -> _Split:
    dataset, arrivals = _read(log, settings, run)
    held_out = HeldOut.of(dataset, run.validation)
    active = distributed.all_gather(registry.active(log.connection))[0]
    unseen = held_out.unseen_by(active.manifest, dataset, arrivals) if active else np.zeros(0, bool)

    notes = []
    if held_out.validation and (shared := count_across_ranks(arrivals.among(held_out.rows))):
        if shared == count_across_ranks(arrivals):
            raise ButforError(
                "--validation has every user and item pair of the log, which leaves nothing to learn from"
            )
        notes.append(f"{shared:,} impressions and events of the log are on pairs of --validation, and were not fitted.")
    return _Split(dataset.without(held_out.pairs), held_out, active, unseen, notes)


def _counts(dataset: Dataset, held_out: Impressions) -> dict[str, int]:
    rows = dataset.impressions
    return {
        "users": len(dataset.users),
        "items": len(dataset.items),
        "control": count_across_ranks(~rows.uniform),
        "uniform": count_across_ranks(rows.uniform),
        "rewarded": count_across_ranks(rows.reward),
        "liked_in_events": count_across_ranks(dataset.reward_events.distinct()),
        "held_out": len(held_out),
    }


def _biases_alone(dataset: Dataset, options: Options) -> Scorer:
    options.progress("fitting biases alone, for the gate")
    learner = Learner(RECIPES["bias"], dataset, replace(options, optimiser="adam"))
    return learner.fit(learner.default()).scorer()


def _rivals(store: ModelStore, split: _Split, biases: Scorer) -> list[gate.Rival]:
    rows, rivals = split.held_out.rows, []
    if split.active:
        with suppress(ButforError):  # a damaged version is no rival
            model = store.load(split.active)
            users = np.append(model.users.find_all(split.training.users), UNKNOWN)[rows.user]
            items = np.append(model.items.find_all(split.training.items), UNKNOWN)[rows.item]
            logits = model.scorers[OUTCOME].logits(users, items)
            proven = model.manifest.gate.outcome == "passed"
            rivals.append(gate.Rival(f"version {model.version}", logits, split.unseen_by_active, proven))
    return [*rivals, gate.Rival("biases alone", biases.logits(rows.user, rows.item), np.ones(len(rows), bool))]
