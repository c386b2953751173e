"""The log's tables, as they are written. Reading goes through `views.py`."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text, text

from butfor.database.schema import key_column, metadata, required_column


def _sparse_index(name: str, column: str) -> Index:
    present = text(f"{column} IS NOT NULL")
    return Index(name, column, sqlite_where=present, postgresql_where=present)


imported_impressions = Table(
    "imported_impressions",
    metadata,
    key_column("batch_id", Integer),
    key_column("line", BigInteger),
    required_column("user_id", Text),
    required_column("item_id", Text),
    required_column("reward", Integer),
    required_column("source", Text),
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
    key_column("recommendation_id", Text),
    required_column("timestamp", BigInteger),
    required_column("user_id", Text),
    Column("placement", Text),
    required_column("request", Text),
    required_column("arm", Text),
    Column("experiment", Text),
    Column("ranker", Text),
    Column("model_version", Integer),
    required_column("objective", Text),
    required_column("calibrated", Boolean),
    required_column("epsilon", Double),
    required_column("mode", Text),
    required_column("eligible", Integer),
    required_column("pooled", Boolean),  # the request had `candidates`; read as `within_candidates`
    required_column("catalogue_revision", BigInteger),
    required_column("items", Text),  # as `butfor.serving.rows` writes them
    Column("variant", Text),
    Column("placement_revision", BigInteger),  # if its placement was a stored one
    Column("attribution_window", BigInteger),  # if that had its own
    Column("campaign", Text),
    Index("recommendations_by_time", "timestamp"),
    Index("recommendations_by_user", "user_id"),
)


events = Table(
    "events",
    metadata,
    key_column("event_id", Text),
    required_column("timestamp", BigInteger),
    required_column("received_at", BigInteger),
    required_column("user_id", Text),  # as in every table: the anonymous id, if that alone was sent
    required_column("type", Text),
    Column("item_id", Text),
    Column("recommendation_id", Text),
    Column("value", Double),
    Column("order_id", Text),
    Column("batch_id", Integer),  # null for feedback
    Column("anonymous_id", Text),
    # It names no item, but its file had its order's items too. Those may be stored as another origin's, by their ids.
    Column("beside_items", Boolean),
    Column("by_webhook", Boolean),  # true or null
    Index("events_by_time", "timestamp"),
    Index("events_by_user", "user_id", "timestamp"),
    _sparse_index("events_by_recommendation", "recommendation_id"),
    _sparse_index("events_by_batch", "batch_id"),
    _sparse_index("events_by_order", "order_id"),
    _sparse_index("events_by_webhook", "by_webhook"),
)


enrolments = Table(
    "enrolments",
    metadata,
    key_column("user_id", Text),
    key_column("experiment", Text),
    required_column("arm", Text),
    required_column("enrolled_at", BigInteger),
    Column("context", Text),  # the request's, as far as the experiment's segments name it
    sqlite_with_rowid=False,
)


# Every pair of ids that was sent together. Those with a `person_id` hold; `links.py` decides which.
links = Table(
    "links",
    metadata,
    key_column("anonymous_id", Text),
    key_column("user_id", Text),
    required_column("timestamp", BigInteger),
    required_column("received_at", BigInteger),
    Column("batch_id", Integer),
    Column("person_id", Text),  # the user id, or the person's own id if that is linked in turn
    required_column("asked_at", BigInteger),  # when the anonymous id had last asked for a list by then, or 0
    Column("undone_at", BigInteger),
    Index("links_by_user", "user_id"),
    _sparse_index("links_by_person", "person_id"),
    sqlite_with_rowid=False,
)


IMPORTED = {"impressions": imported_impressions, "events": events}  # by the kind of their changesets
