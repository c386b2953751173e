"""From the database, or from files, to a Dataset. Under torchrun each rank keeps its own users."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, compress
from typing import cast

import numpy as np
import polars as pl

from butfor.arrays import Ints
from butfor.catalogue.attributes import Attributes, patched
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.loading import load_catalogue
from butfor.database.frames import Frames
from butfor.database.state import read_state
from butfor.ids import UNKNOWN, Ids
from butfor.log.event import is_of
from butfor.log.reader import LogReader
from butfor.people.attributes import UserAttributes, attributes_of_person, read_user_attributes
from butfor.settings import Settings
from butfor.times import NEVER
from butfor_trainer import distributed
from butfor_trainer.data.dataset import (
    CONTROL,
    POSITIONS,
    SHORTLISTED,
    UNIFORM,
    WITHIN_CANDIDATES,
    Arrivals,
    Dataset,
    Events,
    Impressions,
)
from butfor_trainer.data.events import BY_RULE, EVENT_COLUMNS, LINKED, PROMOTED, compacted, less_refunded, with_prompted
from butfor_trainer.data.features import Features
from butfor_trainer.data.sharing import by_user

_COLUMNS = {
    "reward": pl.Boolean,
    "source": pl.Int8,
    "position": pl.Int8,
    "foreign": pl.Boolean,
    "propensity": pl.Float32,
    "offset": pl.Float16,
    "timestamp": pl.Int64,
    "placement": pl.UInt16,
    "linked": pl.UInt32,
}
_OF_SERVED = dict.fromkeys(("served", "promoted", "by_rule"), pl.Boolean)

_IMPORTED = "user_id", "item_id", "reward", "source", "position", "propensity", "arm", "timestamp", "placement"


def read_dataset(
    log: LogReader, settings: Settings, more_users: Iterable[str] = (), *, every_event: bool = True
) -> tuple[Dataset, Arrivals]:
    """All that was imported, and the service's own log as far back as TRAINING_WINDOW. Without `every_event`, the
    events are only the rewards."""
    since = log.until - settings.training_window
    impressions = log.imported_impressions(_IMPORTED), log.served_impressions(settings.reward_rule, since, closed=True)
    events = log.history_events(since, None if every_event else settings.reward_events)
    # Each rank has its own snapshot, and all must number and describe ids alike.
    revision = min(distributed.all_gather(read_state(log.connection).revision))
    users = distributed.all_gather(_attributes_of_people(log) if distributed.rank() == 0 else {})[0]
    return _build(impressions, [events], load_catalogue(log.connection, revision=revision), users, more_users, settings)


def _attributes_of_people(log: LogReader) -> UserAttributes:
    by_id = read_user_attributes(log.connection)
    described = log.linked.filter(pl.col("anonymous_id").is_in(list(by_id))).sort("received_at", "anonymous_id")
    guests = described.group_by("person_id").agg("anonymous_id").iter_rows()
    return {**by_id, **{own: attributes_of_person(by_id, [own, *linked]) for own, linked in guests}}


def build_dataset(
    impressions: Iterable[pl.DataFrame], catalogue: Catalogue | None = None, users: UserAttributes | None = None
) -> Dataset:
    """From impressions as a file has them."""
    undated = (frame.with_columns(logged_at=pl.lit(0, pl.Int64)) for frame in impressions)
    return _build([undated], (), catalogue or Catalogue(), users or {}, (), Settings())[0]


def _build(
    impressions: Iterable[Frames],
    logged_events: Iterable[Frames],
    catalogue: Catalogue,
    users: UserAttributes,
    more_users: Iterable[str],
    settings: Settings,
) -> tuple[Dataset, Arrivals]:
    shown = _collected(impressions, _typed, _COLUMNS | {"logged_at": pl.Int64} | _OF_SERVED)
    events = less_refunded(_collected(logged_events, compacted, EVENT_COLUMNS), settings.goal_events)

    # Sorted, so that the model does not depend on the order in which ids were met.
    further = pl.Series(list(more_users), dtype=pl.String)
    user_ids = Ids.of(_met(shown["user_id"], events["user_id"], further))
    named = _met(shown["item_id"], events["item_id"])
    item_ids = catalogue.ids.extended(list(compress(named, catalogue.ids.find(named) == UNKNOWN)))
    shown = _numbered(shown, user_ids, item_ids)
    types = Ids.of(_met(events["type"]))
    events = _numbered(events, user_ids, item_ids).with_columns(type=_numbers(events["type"], types))
    events = with_prompted(events, shown, settings.attribution_window).sort("user", "timestamp", "item", "type")
    shown = shown.filter(~pl.col("by_rule"))
    rewarding = [n for n, name in enumerate(types) if is_of(name, settings.reward_events)]

    user_features = Features.of(_attributes(users, user_ids), len(user_ids))
    item_features = Features.of(catalogue.attributes, len(item_ids))
    dataset = Dataset(
        user_ids,
        item_ids,
        Impressions.of(shown),
        Events.of(events),
        list(types),
        rewarding,
        catalogue,
        user_features,
        item_features,
    )
    of_impressions = shown.select("user", "item", "logged_at", uniform=pl.col("source") != CONTROL, served="served")
    of_events = events.select("user", "item", "logged_at", uniform=False, served=False)
    return dataset, Arrivals.of(pl.concat([of_impressions, of_events]))


def _collected(
    streams: Iterable[Frames], typed: Callable[[pl.DataFrame], pl.DataFrame], columns: Mapping[str, type[pl.DataType]]
) -> pl.DataFrame:
    """This rank's rows in one frame, with their ids as categories, which take four bytes a row."""
    nothing = pl.DataFrame(schema={"user_id": pl.String, "item_id": pl.String, **columns})
    ids = [pl.col(name).cast(pl.Categorical(pl.Categories.random())) for name in ("user_id", "item_id")]
    own = (by_user(typed(frame).select(nothing.columns) for frame in stream) for stream in streams)
    coded: list[Future[pl.DataFrame]] = []
    with ThreadPoolExecutor(1) as coder:  # which works on one frame while the next is read
        for frame in chain([nothing], *own):
            wait(coded[-2:-1])
            coded.append(coder.submit(frame.select, *ids, *columns))
    return pl.concat(each.result() for each in coded)


def _numbered(frame: pl.DataFrame, users: Ids, items: Ids) -> pl.DataFrame:
    """With `user` and `item` in place of the ids."""
    user, item = _numbers(frame["user_id"], users), _numbers(frame["item_id"], items)
    return frame.drop("user_id", "item_id").with_columns(user=user, item=item)


def rows_of(frame: pl.DataFrame, users: Ids, items: Ids) -> Impressions:
    """Impressions that have ids, in a dataset's numbering."""
    frame = _typed(frame)
    return Impressions.of(frame.with_columns(user=users.find(frame["user_id"]), item=items.find(frame["item_id"])))


def _numbers(column: pl.Series, ids: Ids) -> Ints:
    distinct = column.unique()
    codes = distinct.to_physical().to_numpy()
    numbers = np.zeros(codes.max(initial=0) + 1, np.int32)
    numbers[codes] = ids.find(distinct.cast(pl.String).to_list())
    return cast(Ints, pl.Series(numbers).gather(column.to_physical()).to_numpy())


def _met(*columns: pl.Series) -> list[str]:
    """The ids that any rank has met, in order."""
    here = pl.concat([column.unique().cast(pl.String) for column in columns])
    return pl.concat(distributed.all_gather(here)).unique().sort().to_list()


def _typed(frame: pl.DataFrame) -> pl.DataFrame:
    """With the columns of `Impressions`, and without the pending rows."""
    uniform, served = pl.col("source").eq_missing("uniform"), "within_candidates" in frame.columns
    within_candidates = pl.col("within_candidates") if served else pl.lit(False)
    shortlisted = pl.col("source").eq_missing("shortlist")
    imported_from_others = ~uniform & ~shortlisted & pl.col("arm").ne_missing("model")
    timestamp, placement = (
        pl.col(name) if name in frame.columns else pl.lit(None) for name in ("timestamp", "placement")
    )
    return (
        frame.drop_nulls("reward")
        .with_columns(
            source=pl.when(shortlisted)
            .then(SHORTLISTED)
            .when(~uniform)
            .then(CONTROL)
            .when(within_candidates)
            .then(WITHIN_CANDIDATES)
            .otherwise(UNIFORM),
            position=pl.col("position").fill_null(0).clip(upper_bound=POSITIONS - 1),
            foreign=pl.col("from_baseline") if "from_baseline" in frame.columns else imported_from_others,
            propensity=pl.col("propensity").fill_null(np.nan),
            offset=pl.lit(0),
            timestamp=timestamp.cast(pl.Int64).fill_null(NEVER),
            placement=placement.cast(pl.String).fill_null("").hash() % 2**16,
            served=served,
            promoted=PROMOTED if served else False,
            by_rule=BY_RULE if served else False,
            linked=LINKED if "linked_at" in frame.columns else 0,
        )
        .cast(pl.Schema(_COLUMNS))
    )


def _attributes(users: UserAttributes, ids: Ids) -> Attributes:
    rows = zip(ids.find(users).tolist(), users.values(), strict=True)
    return patched({}, ((row, attributes) for row, attributes in rows if row != UNKNOWN))
