"""The SQL that finds people with their latest events, in each dialect."""

from butfor.log.event import FEEDBACK, IMPORT, WEBHOOK
from butfor.log.history import CLOCK_SLACK, FEW_LINKS, HISTORY_DEPTH, HISTORY_LENGTH, LASTING
from butfor.log.views import PUBLISHED, newest_events

# Written out, since SQLAlchemy's work on a statement would cost a request as much as the database's. It is the views
# `events`, whose columns are `Event`'s, and `links`.
_COUNTS = f"(item_id IS NOT NULL OR events.value < 0) AND lower(type) <> 'rendered' AND {PUBLISHED}"
_COLUMNS = f"""
    CASE WHEN timestamp > received_at + {CLOCK_SLACK} THEN received_at ELSE timestamp END AS happened_at,
    type, coalesce(item_id, '') AS item_id, order_id, events.value, received_at,
    CASE WHEN batch_id IS NOT NULL THEN {IMPORT} WHEN by_webhook THEN {WEBHOOK} ELSE {FEEDBACK} END AS origin,
    event_id"""


def _events(
    dialect: str,
    most: object = HISTORY_LENGTH,
    depth: object = HISTORY_DEPTH,
    lasting: object = LASTING,
    *,
    archived: bool = True,
) -> str:
    """The latest, those that are dated ahead, so that they crowd out no others, and the lasting ones from before. Each
    part looks at no more than `depth` events."""
    types = "json_each(:types)" if dialect == "sqlite" else "json_array_elements_text(%(types)s::json)"

    def theirs(when: str) -> str:
        return (
            f"FROM ({newest_events(dialect, 'asking.user_id', depth, when, archived=archived)}) events WHERE {_COUNTS}"
        )

    past = theirs("timestamp <= asking.until")
    earlier = theirs(f"timestamp <= (SELECT timestamp {past} LIMIT 1 OFFSET {most})")
    parts = (
        f"{past} LIMIT {most}",
        f"{theirs('timestamp > asking.until')} AND received_at <= asking.until LIMIT {most}",
        f"{earlier} AND lower(type) IN (SELECT value FROM {types}) LIMIT {lasting}",
    )
    return " UNION ALL ".join(f"SELECT * FROM (SELECT {_COLUMNS} {part}) latest" for part in parts)


_EVENT = "happened_at, type, item_id, order_id, value, received_at, origin, event_id"
_HOLDS = "person_id IS NOT NULL AND CASE WHEN batch_id IS NULL THEN received_at ELSE timestamp END <= sent.until"
_OWN_ID = f"coalesce((SELECT person_id FROM links WHERE anonymous_id = sent.id AND {_HOLDS}), sent.id)"
_ENROLMENTS = "FROM enrolments WHERE user_id = asking.user_id"
_ANY_ARCHIVED = "EXISTS (SELECT 1 FROM archive)"
_IS_READ = f"user_id = own_id OR (SELECT count(*) FROM links WHERE person_id = own_id) <= {FEW_LINKS}"


def _people(*, archived: bool) -> dict[str, str]:
    """A row for each id of each person: whose it is, the id, its link, its enrolments, its events, and whether the
    log has an archive. The events are null for a linked id that has some, and is one of many."""

    def events(dialect: str, as_json: str) -> str:
        has_any = f"EXISTS ({newest_events(dialect, 'asking.user_id', 1, archived=archived)})"  # most cookies have none
        theirs = f"(SELECT {as_json} FROM ({_events(dialect, archived=archived)}) found)"
        return f"CASE WHEN NOT {has_any} THEN '[]' WHEN {_IS_READ} THEN {theirs} END, {_ANY_ARCHIVED}"

    return {
        "sqlite": f"""
            WITH sent AS (SELECT key, json_extract(value, '$[0]') AS id, json_extract(value, '$[1]') AS until
                          FROM json_each(:asking)),
                 own AS MATERIALIZED (SELECT key, until, {_OWN_ID} AS id FROM sent)
            SELECT key, user_id, asked_at,
                   (SELECT nullif(json_group_array(json_array(experiment, enrolled_at, arm)), '[]') {_ENROLMENTS}),
                   {events("sqlite", f"json_group_array(json_array({_EVENT}))")}
            FROM (SELECT key, until, id AS own_id, id AS user_id, 0 AS arrived, 0 AS made, 0 AS asked_at FROM own
                  UNION ALL
                  SELECT key, until, sent.id, anonymous_id, received_at, timestamp, asked_at
                  FROM own sent CROSS JOIN links ON person_id = sent.id AND {_HOLDS}) asking
            ORDER BY key, arrived, made, user_id""",
        "postgresql": f"""
            SELECT key, user_id, asked_at,
                   (SELECT json_agg(json_build_array(experiment, enrolled_at, arm))::text {_ENROLMENTS}),
                   {events("postgresql", f"coalesce(json_agg(json_build_array({_EVENT})), '[]')::text")}
            FROM (SELECT key, until, {_OWN_ID} AS id
                  FROM (SELECT ordinality - 1 AS key, value ->> 0 AS id, (value ->> 1)::bigint AS until
                        FROM json_array_elements(%(asking)s::json) WITH ORDINALITY) sent OFFSET 0) sent,
                 LATERAL (SELECT sent.id AS own_id, sent.id AS user_id, sent.until, 0 AS arrived, 0 AS made,
                                 0::bigint AS asked_at
                          UNION ALL
                          SELECT sent.id, anonymous_id, sent.until, received_at, timestamp, asked_at
                          FROM links WHERE person_id = sent.id AND {_HOLDS} OFFSET 0) asking
            ORDER BY key, arrived, made, user_id COLLATE "C\"""",
    }


PEOPLE = {archived: _people(archived=archived) for archived in (False, True)}  # the second takes twice as long to plan
# For a person with many links: the events of each of some ids, within a share of the usual bounds.
_SQLITE_SHARE, _POSTGRES_SHARE = [":most", ":depth", ":lasting"], ["%(most)s", "%(depth)s", "%(lasting)s"]
SHARES = {
    "sqlite": f"""
        SELECT user_id, (SELECT json_group_array(json_array({_EVENT})) FROM ({_events("sqlite", *_SQLITE_SHARE)}))
        FROM (SELECT value AS user_id, :until AS until FROM json_each(:ids)) asking""",
    "postgresql": f"""
        SELECT user_id, (SELECT coalesce(json_agg(json_build_array({_EVENT})), '[]')::text
                         FROM ({_events("postgresql", *_POSTGRES_SHARE)}) found)
        FROM (SELECT value AS user_id, %(until)s AS until FROM json_array_elements_text(%(ids)s::json)) asking""",
}
