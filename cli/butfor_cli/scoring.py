"""The commands `predict` and `evaluate`, which score a file's rows with a stored model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from butfor.files.options import ReadOptions
from butfor.reports.quality import VersionEvaluation
from butfor_cli.file_options import File, reads_a_file
from butfor_cli.terminal import Json, ModelOption, open_database, print_frames, print_json, print_table

if TYPE_CHECKING:
    import polars as pl

    from butfor.offline.model import OfflineModel

ROWS_AT_ONCE = 50_000

app = typer.Typer()


@app.command()
@reads_a_file()
def predict(file: File, options: ReadOptions, model: ModelOption = None, as_json: Json = False) -> None:
    """Score each user_id,item_id row of a file, and print the rows in order as CSV."""
    from butfor.files import columns
    from butfor.files.reader import FileReader

    with opened_model(model) as offline:
        reader = FileReader(file, columns.PAIRS, options)
        print_frames((_with_scores(offline, frame) for frame in reader), as_json)


@app.command()
@reads_a_file("time_format", "positive_from")
def evaluate(file: File, options: ReadOptions, model: ModelOption = None, as_json: Json = False) -> None:
    """Measure how well a model predicts a file of impressions, each from its user's history before it."""
    import numpy as np

    from butfor.errors import ButforError
    from butfor.files import columns
    from butfor.files.reader import FileReader
    from butfor.ids import hashes
    from butfor_trainer.evaluation import metrics

    with opened_model(model) as offline:
        rows = FileReader(file, columns.IMPRESSIONS, options).whole().drop_nulls("reward")
        if rows.is_empty():
            raise ButforError(f"{file} has no impressions")
        logits = [
            offline.past_logits(chunk["user_id"].to_list(), chunk["item_id"].to_list(), chunk["timestamp"].to_list())
            for chunk in rows.iter_slices(ROWS_AT_ONCE)
        ]
    quality = metrics.evaluate(np.concatenate(logits), rows["reward"].to_numpy() == 1, hashes(rows["user_id"]))
    figures = {
        "version": offline.model.version,
        "rows": rows.height,
        "rows_with_unknown_ids": _count_rows_with_unknown_ids(offline, rows),
        **dict(quality),
    }
    if as_json:
        print_json(VersionEvaluation.of(figures))
    else:
        print_table(["figure", "value"], figures.items())


@contextmanager
def opened_model(version: int | None) -> Iterator["OfflineModel"]:
    """Open the database, and yield the given model version for offline use, or the active one if `version` is None."""
    from butfor.model.store import load_model
    from butfor.offline.model import OfflineModel

    with open_database() as (settings, database), database.read() as connection:
        yield OfflineModel(connection, load_model(connection, settings, version), settings.goal_events)


def _with_scores(offline: "OfflineModel", pairs: "pl.DataFrame") -> "pl.DataFrame":
    """Return the pairs' `user_id` and `item_id`, with the chance of a reward as their `score`."""
    from butfor.arrays import sigmoid

    logits = offline.logits(pairs["user_id"].to_list(), pairs["item_id"].to_list())
    return pairs.select("user_id", "item_id").with_columns(score=sigmoid(logits))


def _count_rows_with_unknown_ids(offline: "OfflineModel", rows: "pl.DataFrame") -> int:
    """Return how many rows have a user or an item that the model was not trained on."""
    from butfor.ids import UNKNOWN

    item_ids = offline.policy.catalogue.resolve_aliases(rows["item_id"].to_list())
    has_unknown_user = offline.model.users.find(rows["user_id"]) == UNKNOWN
    has_unknown_item = offline.model.items.find(item_ids) == UNKNOWN
    return int((has_unknown_user | has_unknown_item).sum())
