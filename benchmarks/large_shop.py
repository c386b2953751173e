"""A shop with a large catalogue and a model of width 64, for the serving benchmarks.

The vectors are trained, by CausE and ALS on a synthetic log, but with default penalties and fixed
weights, where `butfor train` would spend far longer choosing them.
"""

import numpy as np
import polars as pl

from benchmarks.synthetic import impressions
from butfor.catalogue.catalogue import Catalogue
from butfor.model import registry
from butfor.model.folder import MANIFEST, read_model, write_model
from butfor.model.manifest import Manifest
from butfor.model.model import ORGANIC, OUTCOME, SHOWN, Model
from butfor.model.store import ModelStore
from butfor.settings import Settings
from butfor.times import now
from butfor_trainer.data.reading import build_dataset
from butfor_trainer.fitting.cold_start import with_cold_start
from butfor_trainer.fitting.folding import of_items, trimmed, weighted_sum
from butfor_trainer.fitting.indexing import build_index
from butfor_trainer.methods.factorisation import Learner
from butfor_trainer.methods.recipes import CAUSE
from butfor_trainer.methods.task import Options
from butfor_trainer.signals.cosines import als_cosines
from tests.support.logs import as_file_rows

USERS = 50_000


def _train(items, incremental):
    rows = 2_000_000 + 3 * items
    catalogue = Catalogue().changed([(f"i{n}", {}) for n in range(items)])
    dataset = build_dataset(map(as_file_rows, impressions(rows, USERS, items)), catalogue=catalogue)
    learner = Learner(CAUSE["cause-prod-c"], dataset, Options())
    parts = [(1, learner.fit(learner.default()).scorer())]
    parts += [
        (w, als_cosines(dataset, pairs, ["loose"], 0)["loose"])
        for w, pairs in ((1.0, dataset.liked), (0.5, dataset.shown_by_others))
    ]
    scorers = {OUTCOME: trimmed(weighted_sum(parts, -2.5))}
    if incremental:  # a tenth of the items sell nearly as well unshown, and the rest a fifth as well
        gaps = np.where(np.arange(items + 1) % 10 == 0, -0.1, -1.6)
        scorers[SHOWN] = trimmed(weighted_sum(parts, -4))
        scorers[ORGANIC] = trimmed(weighted_sum([*parts, (1, of_items(gaps, len(dataset.users) + 1))], -4))
    scorers = {name: with_cold_start(scorer, dataset) for name, scorer in scorers.items()}
    indexes = {name: build_index(scorers[name], 0) for name in scorers.keys() - {ORGANIC}}
    manifest = Manifest(
        method="auto", seed=0, created_at=now(), watermark=now(), reward=Settings().reward_rule, calibrated=False
    )
    return Model(manifest, dataset.users, dataset.items, scorers, indexes)


def model(folder, items):
    """Kept in the folder for later runs."""
    folder /= f"model-{items}"
    if not (folder / MANIFEST).exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_model(_train(items, incremental=items <= 100_000), folder)
    return read_model(folder, Manifest.parse((folder / MANIFEST).read_text()), 1)


def publish(butfor, trained):
    with butfor.opened() as (settings, database):
        saved = ModelStore(settings).save(trained, "benchmark")
        with database.write() as connection:
            return registry.register(connection, *saved)


def install(butfor, trained):
    """`group` is a tenth at random, `style` a tenth that are alike to the model, and `rank` is by its promise."""
    vectors = trained.scorers[OUTCOME].items[:-1]
    styles = np.argsort(np.argsort(vectors[:, 0])) * 10 // len(vectors)
    groups = np.random.default_rng(0).integers(10, size=len(vectors))
    ranks = np.argsort(trained.indexes[OUTCOME].promise)
    butfor.run("migrate")
    butfor.load(
        "items", pl.DataFrame({"item_id": list(trained.items), "group": groups, "style": styles, "rank": ranks})
    )
    butfor.run("models", "promote", publish(butfor, trained))
    return butfor
