"""From the log to a model that is ready to serve, for `train` and `backtest` alike."""

from dataclasses import replace

from butfor.errors import ButforError
from butfor.log.reader import LogReader
from butfor.model.manifest import Manifest
from butfor.model.model import CONTROL, OUTCOME, SHOWN, TREATMENT, Model
from butfor.settings import Settings
from butfor.times import format_duration, now
from butfor_trainer.data.dataset import Arrivals, Dataset, count_across_ranks
from butfor_trainer.data.goals import Goals
from butfor_trainer.data.reading import read_dataset
from butfor_trainer.fitting.cold_start import with_cold_start
from butfor_trainer.fitting.indexing import build_index
from butfor_trainer.methods import by_name
from butfor_trainer.methods.task import Task


def read_for(method: str, log: LogReader, settings: Settings, seed: int) -> tuple[Dataset, Arrivals]:
    """What this method learns from. Only `auto` models goal events, and follows events that are no rewards."""
    goals = Goals(log, settings) if method == "auto" else None
    dataset, arrivals = read_dataset(log, settings, goals.user_ids if goals else (), every_event=method == "auto")
    if not count_across_ranks(arrivals):
        raise ButforError(
            "there is nothing to learn from. Import a log with `butfor import impressions FILE` "
            "(user_id,item_id,reward) or `butfor import events FILE` (user_id,item_id; for a `cause-` method, of type "
            f"{', '.join(settings.reward_events)}). What the service has shown counts once its "
            f"attribution window of {format_duration(settings.attribution_window)} has closed"
        )
    if goals:
        ids = dataset.users, dataset.items
        dataset = replace(dataset, goal_shown=goals.shown(*ids), goal_unshown=goals.unshown(*ids, seed))
    return dataset, arrivals


def build_model(method: str, task: Task, settings: Settings, watermark: int) -> Model:
    """Fit it, and index it. Its manifest has nothing yet on how good it is."""
    fitted, dataset = by_name.fit(method, task), task.dataset
    scorers = {
        name: scorer if name in (CONTROL, TREATMENT) else with_cold_start(scorer, dataset)
        for name, scorer in fitted.scorers.items()
    }
    manifest = Manifest(
        method=method,
        seed=task.options.seed,
        created_at=now(),
        watermark=watermark,
        reward=settings.reward_rule,
        calibrated=fitted.calibrated,
        follows_history=method == "auto",
        organic=fitted.organic.facts if fitted.organic else None,
        blends=fitted.blends,
        hyperparameters=fitted.hyperparameters,
        signals=fitted.signals,
        notes=fitted.notes,
    )
    task.options.progress("building the index")
    indexes = {name: build_index(scorers[name], task.options.seed) for name in (OUTCOME, SHOWN) if name in scorers}
    vocabularies = dataset.user_features.vocabulary, dataset.item_features.vocabulary
    return Model(manifest, dataset.users, dataset.items, scorers, indexes, *vocabularies, fitted.organic)
