"""The tables. Times are microseconds since 1970, and JSON is kept as text on both engines."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text, text
from sqlalchemy.types import TypeEngine

VERSION = "0001"  # the last migration

metadata = MetaData()


def _key(name: str, kind: type[TypeEngine[Any]]) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: type[TypeEngine[Any]]) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _sparse_index(name: str, column: str) -> Index:
    present = text(f"{column} IS NOT NULL")
    return Index(name, column, sqlite_where=present, postgresql_where=present)


# One row. Whatever workers must notice raises `revision` in its own transaction.
state = Table(
    "state",
    metadata,
    _key("id", Integer),
    _required("revision", BigInteger),
    Column("active_model", Integer),
    _required("rolled_back", Boolean),  # no scheduled promotion until a person promotes
    _required("paused", Boolean),
    _required("secret", Text),  # keys the tombstones
)

# An import, or one call's upserts. Its rows are invisible until it has a revision.
batches = Table(
    "batches",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("kind", Text),
    Column("file", Text),
    Column("digest", Text),
    _required("row_count", BigInteger),
    _required("snapshot", Boolean),
    _required("created_at", BigInteger),
    Column("revision", BigInteger),
    Column("published_at", BigInteger),
    Index("batches_by_revision", "revision"),
    sqlite_autoincrement=True,
)

# The catalogue at a revision is these JSON merge patches (RFC 7386), applied in order.
item_changes = Table(
    "item_changes",
    metadata,
    _key("batch_id", Integer),
    _key("line", BigInteger),
    _required("item_id", Text),
    _required("patch", Text),
    Index("item_changes_by_item", "item_id"),
    sqlite_with_rowid=False,
)

user_changes = Table(
    "user_changes",
    metadata,
    _key("batch_id", Integer),
    _key("line", BigInteger),
    _required("user_id", Text),
    _required("patch", Text),
    Index("user_changes_by_user", "user_id"),
    sqlite_with_rowid=False,
)

imported_impressions = Table(
    "imported_impressions",
    metadata,
    _key("batch_id", Integer),
    _key("line", BigInteger),
    _required("user_id", Text),
    _required("item_id", Text),
    _required("reward", Integer),
    _required("source", Text),
    Column("timestamp", BigInteger),
    Column("position", Integer),
    Column("propensity", Double),
    Column("placement", Text),
    # Only in rows that another butfor exported:
    Column("recommendation_id", Text),
    Column("explored", Boolean),
    Column("arm", Text),
    Column("model_version", Integer),
    sqlite_with_rowid=False,
)

recommendations = Table(
    "recommendations",
    metadata,
    _key("recommendation_id", Text),
    _required("timestamp", BigInteger),
    _required("user_id", Text),
    Column("placement", Text),
    _required("request", Text),
    _required("arm", Text),
    Column("experiment", Text),
    Column("ranker", Text),
    Column("model_version", Integer),
    _required("objective", Text),
    _required("calibrated", Boolean),
    _required("epsilon", Double),
    _required("mode", Text),
    _required("eligible", Integer),
    _required("pooled", Boolean),  # another system chose the pool, through `candidates`
    _required("catalogue_revision", BigInteger),
    _required("items", Text),  # arrays: item_id, score, propensity, explored and displaced
    Index("recommendations_by_time", "timestamp"),
    Index("recommendations_by_user", "user_id"),
)

events = Table(
    "events",
    metadata,
    _key("event_id", Text),
    _required("timestamp", BigInteger),
    _required("received_at", BigInteger),
    _required("user_id", Text),
    _required("type", Text),
    Column("item_id", Text),
    Column("recommendation_id", Text),
    Column("value", Double),
    Column("order_id", Text),
    Column("batch_id", Integer),  # null for feedback
    Index("events_by_time", "timestamp"),
    Index("events_by_user", "user_id", "timestamp"),
    _sparse_index("events_by_recommendation", "recommendation_id"),
    _sparse_index("events_by_batch", "batch_id"),
)

models = Table(
    "models",
    metadata,
    _key("version", Integer),
    _required("folder", Text),  # below MODEL_URL
    _required("manifest", Text),
    Column("replaced", Integer),  # the version that was active when this one was promoted
    _required("pruned", Boolean),
)

experiments = Table(
    "experiments",
    metadata,
    _key("name", Text),
    _required("salt", Text),
    _required("holdout", Double),
    _required("baseline", Double),
    _required("aa", Boolean),
    _required("goal_events", Text),
    _required("horizon", BigInteger),
    _required("planned_users", BigInteger),
    _required("started_at", BigInteger),
    Column("stopped_at", BigInteger),
    _required("was_paused", Boolean),
    Column("result", Text),  # kept before the log under it is pruned
)

enrolments = Table(
    "enrolments",
    metadata,
    _key("user_id", Text),
    _key("experiment", Text),
    _required("arm", Text),
    _required("enrolled_at", BigInteger),
    sqlite_with_rowid=False,
)

tombstones = Table(
    "tombstones",
    metadata,
    _key("user_hash", Text),
    _required("erased_at", BigInteger),
    _required("dated_until", BigInteger),  # later, if a fast clock had dated one of their events so
    _required("revision", BigInteger),
    Index("tombstones_by_time", "erased_at"),
)

# Figures worked out off the request path, so that every worker shows the same ones.
reports = Table(
    "reports",
    metadata,
    _key("name", Text),
    _required("computed_at", BigInteger),
    _required("body", Text),
)
