"""From the database, or from files, to a Log. Under torchrun each process keeps its own users."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import cast

import numpy as np
import polars as pl
from sqlalchemy import Connection, select

from butfor.arrays import Ints
from butfor.attributes import Attributes, patched
from butfor.catalogue import Catalogue
from butfor.ids import Ids
from butfor.settings import Settings
from butfor.storage import impressions as stored
from butfor.storage.changes import Record, all_records
from butfor.storage.frames import read_frames
from butfor.storage.log import counted_events
from butfor.storage.schema import events, recommendations, user_changes
from butfor.storage.state import read_state
from butfor_trainer import team
from butfor_trainer.data.features import Features
from butfor_trainer.data.log import CONTROL, POOLED, POSITIONS, UNIFORM, Impressions, Log, Pairs

_COLUMNS = {
    "reward": pl.Boolean,
    "source": pl.Int8,
    "position": pl.Int8,
    "foreign": pl.Boolean,
    "propensity": pl.Float32,
    "offset": pl.Float16,
}


def read_log(connection: Connection, settings: Settings, as_of: int, more_users: Iterable[str] = ()) -> Log:
    """All that was imported, and the service's own log as far back as TRAINING_WINDOW."""
    since = as_of - settings.training_window
    columns = "user_id", "item_id", "reward", "source", "position", "propensity", "arm"
    imported = read_frames(connection, stored.imported(*columns))
    served = stored.served(connection, settings.reward_rule, as_of, recommendations.c.timestamp >= since)
    recent = events.c.batch_id.is_not(None) | events.c.timestamp.between(since, as_of)
    liked = select(events.c.user_id, events.c.item_id).where(
        counted_events(settings.reward_events), events.c.item_id.is_not(None), recent
    )
    # Each process has its own snapshot, and all must number and describe ids alike.
    catalogue = Catalogue().updated(connection, min(team.gather(read_state(connection).revision)))
    users = team.gather(dict(all_records(connection, user_changes)) if team.rank() == 0 else {})[0]
    impressions = chain(imported, served)
    return build_log(impressions, read_frames(connection, liked), catalogue, users, more_users)


def build_log(
    impressions: Iterable[pl.DataFrame],
    liked: Iterable[pl.DataFrame] = (),
    catalogue: Catalogue | None = None,
    users: Mapping[str, Record] | None = None,
    more_users: Iterable[str] = (),
) -> Log:
    catalogue, users = catalogue or Catalogue(), users or {}
    # Four bytes a row for an id, while the log is being read.
    user_codes, item_codes = (pl.Categorical(pl.Categories.random()) for _ in range(2))

    def coded(frames: Iterable[pl.DataFrame], columns: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
        nothing = pl.DataFrame(schema={"user_id": pl.String, "item_id": pl.String, **columns})
        ids = pl.col("user_id").cast(user_codes), pl.col("item_id").cast(item_codes)
        return pl.concat(ours(frame).select(*ids, *columns) for frame in chain([nothing], frames))

    shown, events_ = coded(map(_typed, impressions), _COLUMNS), coded(liked, {})
    # Sorted, so that the model does not depend on the order in which ids were met.
    further = pl.Series(list(more_users), dtype=pl.String)
    user_ids = Ids.of(sorted(_met(shown["user_id"], events_["user_id"], further)))
    others = _met(shown["item_id"], events_["item_id"]) - set(catalogue.ids)
    item_ids = catalogue.ids.extended(sorted(others))

    def pairs(frame: pl.DataFrame) -> tuple[Ints, Ints]:
        return _numbered(frame["user_id"], user_ids), _numbered(frame["item_id"], item_ids)

    return Log(
        user_ids,
        item_ids,
        Impressions(*pairs(shown), *(shown[name].to_numpy() for name in _COLUMNS)),
        Pairs(*pairs(events_)).distinct(),
        Features.of(_attributes(users, user_ids), len(user_ids)),
        Features.of(catalogue.attributes, len(item_ids)),
    )


def rows_of(frame: pl.DataFrame, users: Ids, items: Ids) -> Impressions:
    """Impressions from a file, in a log's or a model's numbering."""
    frame = _typed(frame)
    ids = users.find(frame["user_id"]), items.find(frame["item_id"])
    return Impressions(*ids, *(frame[name].to_numpy() for name in _COLUMNS))


def ours(frame: pl.DataFrame) -> pl.DataFrame:
    if team.size() == 1:
        return frame
    return frame.filter(pl.col("user_id").hash() % team.size() == team.rank())


def _numbered(column: pl.Series, ids: Ids) -> Ints:
    distinct = column.unique()
    codes = distinct.to_physical().to_numpy()
    numbers = np.zeros(codes.max(initial=0) + 1, np.int32)
    numbers[codes] = ids.find(distinct.cast(pl.String))
    return cast(Ints, numbers[column.to_physical().to_numpy()])


def _met(*columns: pl.Series) -> set[str]:
    """The ids that any process has met."""
    here = [id_ for column in columns for id_ in column.unique().cast(pl.String)]
    return set(chain.from_iterable(team.gather(here)))


def _typed(frame: pl.DataFrame) -> pl.DataFrame:
    uniform = pl.col("source").eq_missing("uniform")
    served_here = "ranker" in frame.columns
    pooled = pl.col("pooled") if served_here else pl.lit(False)
    if served_here:
        foreign = (pl.col("ranker") == "baseline") & ~pl.col("explored")
    else:
        foreign = ~uniform & pl.col("arm").ne_missing("model")
    return (
        frame.drop_nulls("reward")
        .with_columns(
            source=pl.when(~uniform).then(CONTROL).when(pooled).then(POOLED).otherwise(UNIFORM),
            position=pl.col("position").fill_null(0).clip(upper_bound=POSITIONS - 1),
            foreign=foreign,
            propensity=pl.col("propensity").fill_null(np.nan),
            offset=pl.lit(0),
        )
        .cast(pl.Schema(_COLUMNS))
    )


def _attributes(records: Mapping[str, Record], ids: Ids) -> Attributes:
    rows = zip(ids.find(records).tolist(), records.values(), strict=True)
    return patched({}, ((n, record["attributes"]) for n, record in rows if n >= 0))
