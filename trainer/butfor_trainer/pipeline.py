"""One training run: read the log, hold rows out, fit, evaluate, publish."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from butfor.arrays import Bools
from butfor.database.database import Database
from butfor.errors import ButforError
from butfor.log.reader import LogReader
from butfor.model import registry
from butfor.model.model import Model
from butfor.model.registry import Version
from butfor.model.store import ModelStore
from butfor.model.tables import EmbeddingTables
from butfor.reports.quality import Verdict
from butfor.reports.training import TrainingReport
from butfor.settings import Settings
from butfor.times import now
from butfor_trainer import distributed
from butfor_trainer.building import build_model, read_for
from butfor_trainer.data.dataset import SHORTLISTED, Dataset, Events, Impressions, count_across_ranks
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.sharing import shared_log
from butfor_trainer.evaluation import gate, metrics
from butfor_trainer.evaluation.held_out import HeldOut
from butfor_trainer.evaluation.hindsight import Hindsight
from butfor_trainer.evaluation.list_gate import NewestEvents, list_verdict
from butfor_trainer.evaluation.uplift import uplift_by_decile
from butfor_trainer.methods.factorisation import Learner
from butfor_trainer.methods.recipes import RECIPES
from butfor_trainer.methods.task import ENOUGH_OF_EACH, Options, Task
from butfor_trainer.organic.tables import TableMaker
from butfor_trainer.publishing import Promotion, publish


@dataclass(frozen=True)
class TrainingRequest:
    """What a person or a schedule asks of one training run."""

    method: str = "auto"
    options: Options = field(default_factory=Options)
    validation: pl.DataFrame | None = None
    promotion: Promotion = "by a person"


@dataclass(frozen=True)
class _Split:
    """The log, divided into what is fitted and what is not."""

    training: Dataset
    past: PastEvents
    held_out: HeldOut
    newest: NewestEvents | None  # held out too, if there is an active version to compare lists with
    all_events: Events | None  # the training data's and those, if there are any
    active: Version | None
    unseen_by_active: Bools  # for each of the held-out rows
    notes: list[str]


def train(database: Database, settings: Settings, run: TrainingRequest) -> TrainingReport | None:
    """Under torchrun only rank 0 publishes, and the others return None."""
    with database.lock("training") if distributed.rank() == 0 else nullcontext():
        return train_holding_lock(database, settings, run)


def train_holding_lock(database: Database, settings: Settings, run: TrainingRequest) -> TrainingReport | None:
    """As `train`, for a caller that has taken the training lock."""
    run.options.progress("reading the log")
    watermark = distributed.all_gather(now())[0]
    with shared_log(database, watermark) as log:
        split = _split(log, settings, run)
    dataset, held_out, rows = split.training, split.held_out, split.held_out.rows

    task = Task(dataset, run.options, rows if held_out.validation else None, split.past)
    on_trial, counts = build_model(run.method, task, settings, watermark), _counts(dataset, rows)
    biases = _biases_alone(dataset, run.options) if len(rows) else None
    if distributed.rank():
        return None
    model = on_trial
    if on_trial.organic and split.all_events:
        run.options.progress("adding the events that the gate kept back")
        tables = TableMaker(split.all_events, on_trial.organic.facts, split.past, run.options.seed).for_serving()
        model = replace(on_trial, organic=replace(on_trial.organic, tables=tables))
        counts["events"] = len(split.all_events)

    store, hindsight = ModelStore(settings), Hindsight(model, dataset, split.past)
    measured = rows if held_out.validation else rows.representative
    logits = hindsight.logits(measured)
    quality = {
        "validation": held_out.validation,
        "counts": counts,
        "metrics": metrics.evaluate(logits, measured.reward, measured.user),
        "calibration": metrics.calibration(logits, measured.reward),
        "uplift": uplift_by_decile(hindsight, held_out.shown, held_out.unshown) if model.incremental else [],
        "gate": _verdict(on_trial, hindsight, _load_active(store, split), split, biases),
        "notes": split.notes + model.manifest.notes,
    }
    model = replace(model, manifest=model.manifest.model_copy(update=quality))
    return publish(database, store, model, run.promotion, rival=split.active.version if split.active else None)


def _split(log: LogReader, settings: Settings, run: TrainingRequest) -> _Split:
    dataset, arrivals = read_for(run.method, log, settings, run.options.seed)
    past = PastEvents(dataset, settings.goal_events, log.until)
    held_out = HeldOut.of(dataset, run.validation)
    active = distributed.all_gather(registry.active(log.connection))[0]
    unseen = held_out.unseen_by(active.manifest, dataset, arrivals) if active else np.zeros(0, bool)

    notes = _on_exploration(dataset.impressions, settings)
    if held_out.validation and (shared := count_across_ranks(arrivals.among(held_out.rows))):
        if shared == count_across_ranks(arrivals):
            raise ButforError(
                "--validation has every user and item pair of the log, which leaves nothing to learn from"
            )
        notes.append(f"{shared:,} impressions and events of the log are on pairs of --validation, and were not fitted.")
    training, newest, all_events = dataset.without(held_out.pairs), None, None
    if active and run.method == "auto":
        newest = NewestEvents.of(dataset, past, active.manifest.watermark)
        kept_back = newest.among(training.events)
        all_events = training.events.all_gathered() if count_across_ranks(kept_back) else None
        training = replace(training, events=training.events[~kept_back])
    return _Split(training, past, held_out, newest, all_events, active, unseen, notes)


def _on_exploration(rows: Impressions, settings: Settings) -> list[str]:
    """Advice, if uniform draws have found few rewards, and will be slow to find more."""
    uniform = rows.representative
    drawn, rewarded = count_across_ranks(uniform), count_across_ranks(uniform.reward)
    too_few = (rewarded < ENOUGH_OF_EACH and drawn >= 20 * max(rewarded, 3)) or (
        rewarded < 200 and drawn > 100 * (rewarded + 1)
    )
    if not too_few or settings.explore == "shortlist":
        return []
    return [
        f"Uniform draws have found only {rewarded:,} rewards in {drawn:,} impressions, too few to judge the model by. "
        "With BUTFOR_EXPLORE=shortlist, half of the draws are among the best items, where rewards are far more common."
    ]


def _counts(dataset: Dataset, held_out: Impressions) -> dict[str, int]:
    rows = dataset.impressions
    return {
        "users": len(dataset.users),
        "items": len(dataset.items),
        "control": count_across_ranks(~rows.uniform),
        "uniform": count_across_ranks(rows.representative),
        "shortlist": count_across_ranks(rows.source == SHORTLISTED),
        "rewarded": count_across_ranks(rows.reward),
        "liked_in_events": count_across_ranks(dataset.reward_events.distinct()),
        "events": count_across_ranks(dataset.events),
        "held_out": len(held_out),
    }


def _biases_alone(dataset: Dataset, options: Options) -> EmbeddingTables:
    options.progress("fitting biases alone, for the gate")
    learner = Learner(RECIPES["bias"], dataset, replace(options, optimiser="adam"))
    return learner.fit(learner.default()).scorer()


def _load_active(store: ModelStore, split: _Split) -> Model | None:
    with suppress(ButforError):  # a damaged version is no rival
        return store.load(split.active) if split.active else None
    return None


def _verdict(
    on_trial: Model, hindsight: Hindsight, active: Model | None, split: _Split, biases: EmbeddingTables | None
) -> Verdict:
    """On the held-out impressions, and on the lists of the model as it was `on_trial`, without the newest events."""
    rows, rivals = split.held_out.rows, []
    logits = hindsight.logits(rows)
    if active:
        theirs = Hindsight(active, split.training, split.past).logits(rows)
        proven = active.manifest.gate.outcome == "passed"
        rivals.append(gate.Rival(f"version {active.version}", theirs, split.unseen_by_active, proven))
    if biases:
        rivals.append(gate.Rival("biases alone", biases.logits(rows.user_then, rows.item), np.ones(len(rows), bool)))
    on_rows = gate.verdict(rows, logits, logits - hindsight.user_means(rows), rivals)
    if not (active and split.newest):
        return on_rows
    on_lists = list_verdict(on_trial, active, split.newest, split.past)
    return gate.with_lists(on_rows, on_lists, clearly_better=gate.is_clearly_better(rows, logits, rivals[0]))
