"""predict and evaluate."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from butfor.files.options import ReadOptions
from butfor.reports.quality import Evaluation
from butfor_cli.file_options import File, reads_a_file
from butfor_cli.terminal import Json, ModelOption, opened, print_frames, print_json, table

if TYPE_CHECKING:
    from butfor.offline.model import OfflineModel

app = typer.Typer()


@app.command()
@reads_a_file()
def predict(file: File, options: ReadOptions, model: ModelOption = None, as_json: Json = False) -> None:
    """Score each user_id,item_id row of a file, in order, as CSV."""
    from butfor.arrays import sigmoid
    from butfor.files import columns
    from butfor.files.reader import FileReader

    with opened_model(model) as offline:
        reader = FileReader(file, columns.PAIRS, options)
        pairs = (frame.select("user_id", "item_id") for frame in reader)
        scored = (rows.with_columns(score=sigmoid(offline.logits(*map(list, rows)))) for rows in pairs)
        print_frames(scored, as_json)


@app.command()
@reads_a_file("time_format", "positive_from")
def evaluate(file: File, options: ReadOptions, model: ModelOption = None, as_json: Json = False) -> None:
    """How well a model predicts a file of impressions, each from its user's history before it."""
    import numpy as np

    from butfor.errors import ButforError
    from butfor.files import columns
    from butfor.files.reader import FileReader
    from butfor.ids import UNKNOWN, hashes
    from butfor_trainer.evaluation import metrics

    with opened_model(model) as offline:
        rows = FileReader(file, columns.IMPRESSIONS, options).whole().drop_nulls("reward")
        if rows.is_empty():
            raise ButforError(f"{file} has no impressions")
        chunks = rows.select("user_id", "item_id", "timestamp").iter_slices(50_000)
        logits = np.concatenate([offline.past_logits(*map(list, chunk)) for chunk in chunks])
    unknown = offline.model.users.find(rows["user_id"]) == UNKNOWN
    unknown |= offline.model.items.find(offline.policy.catalogue.meant_by(rows["item_id"].to_list())) == UNKNOWN
    counts = {"version": offline.model.version, "rows": rows.height, "rows_with_unknown_ids": int(unknown.sum())}
    scores = metrics.evaluate(logits, rows["reward"].to_numpy() == 1, hashes(rows["user_id"]))
    if as_json:
        print_json(Evaluation.of(counts | dict(scores)))
    else:
        table(["figure", "value"], (counts | dict(scores)).items())


@contextmanager
def opened_model(version: int | None) -> Iterator["OfflineModel"]:
    """The given version, or else the active one."""
    from butfor.model.store import load_model
    from butfor.offline.model import OfflineModel

    with opened() as (settings, database), database.read() as connection:
        yield OfflineModel(connection, load_model(connection, settings, version), settings.goal_events)
