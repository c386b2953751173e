"""predict, recommend and evaluate."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from butfor.files.options import ReadOptions
from butfor.reports.quality import Evaluation
from butfor.settings import Objective, load_settings
from butfor_cli.file_options import File, reads_a_file
from butfor_cli.terminal import Json, ModelOption, opened, print_json, table, warn

if TYPE_CHECKING:
    import polars as pl

    from butfor.offline.model import OfflineModel
    from butfor.policy.policy import Recommendation

app = typer.Typer()

USERS_AT_ONCE = 1000


@app.command()
@reads_a_file()
def predict(file: File, options: ReadOptions, model: ModelOption = None, as_json: Json = False) -> None:
    """Score each user_id,item_id row of a file, in order, as CSV."""
    from butfor.arrays import sigmoid
    from butfor.files import columns
    from butfor.files.reader import Reader

    with opened_model(model) as offline:
        reader = Reader(file, columns.PAIRS, options)
        pairs = (frame.select("user_id", "item_id") for frame in reader)
        scored = (rows.with_columns(score=sigmoid(offline.logits(*map(list, rows)))) for rows in pairs)
        _print(scored, as_json)


@app.command()
@reads_a_file()
def recommend(
    options: ReadOptions,
    users: Annotated[Path | None, typer.Option(help="A file with user_id; every known user by default.")] = None,
    k: Annotated[int, typer.Option("--k", min=1, max=100)] = 10,
    model: ModelOption = None,
    objective: Annotated[Objective | None, typer.Option(help="BUTFOR_OBJECTIVE by default.")] = None,
    as_json: Json = False,
) -> None:
    """Each user's top k as CSV, with nothing explored and nothing logged."""
    import polars as pl

    from butfor.files import columns
    from butfor.files.reader import Reader

    with opened_model(model) as offline:
        objective = objective or load_settings().objective
        if objective != "outcome" and not offline.model.incremental:
            warn(f"This version does not model {objective}, so it ranks by outcome.")
        if users:
            ids = Reader(users, columns.USERS, options).whole()["user_id"].unique(maintain_order=True).to_list()
        else:
            ids = offline.known_users()
        schema = {"user_id": pl.String, "position": pl.Int64, "item_id": pl.String, "score": pl.Float64}
        starts = range(0, max(len(ids), 1), USERS_AT_ONCE)
        chunks = (offline.recommend(ids[n : n + USERS_AT_ONCE], k, objective) for n in starts)
        _print((pl.DataFrame(_rows(chunk), schema, orient="row") for chunk in chunks), as_json)


@app.command()
@reads_a_file("time_format", "positive_from")
def evaluate(file: File, options: ReadOptions, model: ModelOption = None, as_json: Json = False) -> None:
    """How well a model predicts a file of impressions, each from its user's history before it."""
    import numpy as np

    from butfor.errors import ButforError
    from butfor.files import columns
    from butfor.files.reader import Reader
    from butfor.ids import UNKNOWN, hashes
    from butfor_trainer.evaluation import metrics

    with opened_model(model) as offline:
        rows = Reader(file, columns.IMPRESSIONS, options).whole().drop_nulls("reward")
        if rows.is_empty():
            raise ButforError(f"{file} has no impressions")
        chunks = rows.select("user_id", "item_id", "timestamp").iter_slices(50_000)
        logits = np.concatenate([offline.logits_then(*map(list, chunk)) for chunk in chunks])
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


def _rows(recommendations: Iterable["Recommendation"]) -> list[tuple[str, int, str, float | None]]:
    return [
        (each.query.user.id, position, item_id, score)
        for each in recommendations
        for position, (item_id, score) in enumerate(zip(each.item_ids, each.scores, strict=True), 1)
    ]


def _print(frames: Iterable["pl.DataFrame"], as_json: bool) -> None:
    from butfor.files.writer import HARMFUL, write_table

    if as_json:
        print_json([row for frame in frames for row in frame.to_dicts()])
    else:
        write_table(Path("-"), frames, HARMFUL)
