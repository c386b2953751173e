"""The step from release 0.1.0's format to release 0.8.0's. It copies and rewrites no row.

Formats 0002 to 0006 were never released. Columns are added in the order in which release 0.8.0 added them.
"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0001"

# To attach a table, Postgres reads all of it, unless its constraints prove that it fits the range. So the old table
# gets a column that is never null, which is all that its range asks. New rows have null there, and go to the tables by
# day. Format 0008 removes this extra level.
_PARTITIONS = """
    ALTER TABLE recommendations RENAME TO recommendations_undivided;
    CREATE TABLE recommendations (LIKE recommendations_undivided, undivided boolean) PARTITION BY RANGE (undivided);
    CREATE TABLE recommendations_by_day (LIKE recommendations) PARTITION BY RANGE (timestamp);
    CREATE TABLE recommendations_other_days PARTITION OF recommendations_by_day
        (PRIMARY KEY (recommendation_id)) DEFAULT;
    CREATE INDEX ON recommendations_other_days (timestamp);
    CREATE INDEX ON recommendations_other_days (user_id);
    ALTER TABLE recommendations_undivided ADD undivided boolean NOT NULL DEFAULT true;
    ALTER TABLE recommendations ATTACH PARTITION recommendations_undivided FOR VALUES FROM (MINVALUE) TO (MAXVALUE);
    ALTER TABLE recommendations ATTACH PARTITION recommendations_by_day DEFAULT;
    CREATE FUNCTION butfor_count_late_row() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN UPDATE archive SET late_rows = late_rows + 1; RETURN NULL; END $$"""

# The old table's grants pass to the new one. The old table is dropped if it is empty and no view needs it.
_HAND_OVER = """DO $$ DECLARE held record; BEGIN
    FOR held IN SELECT * FROM aclexplode(
        (SELECT relacl FROM pg_class WHERE oid = 'recommendations_undivided'::regclass))
    LOOP
        EXECUTE 'GRANT ' || held.privilege_type || ' ON recommendations TO '
            || CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END;
    END LOOP;
    BEGIN
        IF NOT EXISTS (TABLE recommendations_undivided) THEN DROP TABLE recommendations_undivided; END IF;
    EXCEPTION WHEN dependent_objects_still_exist THEN NULL;
    END;
END $$"""

# An event whose id is archived is dropped; but feedback outranks an imported copy, as it does in `events`. In Postgres
# this runs after the insert, which may have waited for that very event to be archived.
_ARCHIVED_IDS = {
    "postgresql": [
        """CREATE FUNCTION butfor_drop_archived_ids() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
        DECLARE known text[] := ARRAY (
            SELECT event_id FROM archived_events WHERE event_id = ANY (ARRAY (SELECT event_id FROM arrived)));
        BEGIN
            IF known <> '{}' THEN
                WITH claimed AS (
                    DELETE FROM archived_events WHERE event_id = ANY (known) AND batch_id IS NOT NULL
                    AND event_id IN (SELECT event_id FROM arrived WHERE batch_id IS NULL) RETURNING event_id)
                INSERT INTO archive_removals SELECT 'event_id', event_id FROM claimed ON CONFLICT DO NOTHING;
                DELETE FROM events
                WHERE event_id = ANY (ARRAY (SELECT event_id FROM archived_events WHERE event_id = ANY (known)));
            END IF;
            RETURN NULL;
        END $$""",
        """CREATE TRIGGER drop_archived_ids AFTER INSERT ON events REFERENCING NEW TABLE AS arrived
        EXECUTE FUNCTION butfor_drop_archived_ids()""",
    ],
    "sqlite": [
        """CREATE TRIGGER drop_archived_ids BEFORE INSERT ON events
        WHEN EXISTS (SELECT 1 FROM archived_events WHERE event_id = new.event_id) BEGIN
            SELECT raise(IGNORE) FROM archived_events
            WHERE event_id = new.event_id AND (batch_id IS NULL OR new.batch_id IS NOT NULL);
            DELETE FROM archived_events WHERE event_id = new.event_id;
            INSERT INTO archive_removals VALUES ('event_id', new.event_id);
        END"""
    ],
}


def upgrade() -> None:
    """Add the tables, columns, indexes and triggers that release 0.8.0 has beyond release 0.1.0."""
    _add_links()
    _extend_experiments()
    _add_aliases()
    _add_the_webhook_mark()
    _add_placements()
    _restore_imports_that_lost_their_lock()
    _add_catalogue_checkpoints()
    _add_the_archive()
    _partition_recommendations()
    _add_the_consoles_tables()


def _add_links() -> None:
    op.create_table(
        "links",
        sa.Column("anonymous_id", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("timestamp", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.BigInteger(), nullable=False),
        sa.Column("batch_id", sa.Integer()),
        sa.Column("person_id", sa.Text()),
        sa.Column("asked_at", sa.BigInteger(), nullable=False),
        sa.Column("undone_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("anonymous_id", "user_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("links_by_user", "links", ["user_id"])
    _create_sparse_index("links_by_person", "links", ["person_id"])
    _create_sparse_index("events_by_order", "events", ["order_id"])
    op.add_column("events", sa.Column("anonymous_id", sa.Text()))
    op.add_column("events", sa.Column("beside_items", sa.Boolean()))


def _extend_experiments() -> None:
    op.add_column("recommendations", sa.Column("variant", sa.Text()))
    op.add_column("enrolments", sa.Column("context", sa.Text()))
    for name in "variants", "placements", "segments", "ramps", "stopped_arms":
        op.add_column("experiments", sa.Column(name, sa.Text(), nullable=False, server_default="[]"))
    op.add_column("experiments", sa.Column("stop_if_worse", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("experiments", sa.Column("frozen", sa.Text()))
    op.add_column("experiments", sa.Column("kept", sa.Text()))


def _add_aliases() -> None:
    op.create_table(
        "alias_changes",
        sa.Column("batch_id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("line", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("alias_id", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text()),
        sa.PrimaryKeyConstraint("batch_id", "line"),
        sqlite_with_rowid=False,
    )
    op.create_index("alias_changes_by_alias", "alias_changes", ["alias_id"])
    op.create_index("alias_changes_by_item", "alias_changes", ["item_id"])


def _add_the_webhook_mark() -> None:
    op.add_column("events", sa.Column("by_webhook", sa.Boolean()))
    _create_sparse_index("events_by_webhook", "events", ["by_webhook"])


def _add_placements() -> None:
    op.create_table(
        "placements",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("fields", sa.Text()),
        sa.PrimaryKeyConstraint("name", "revision"),
    )
    op.add_column("recommendations", sa.Column("placement_revision", sa.BigInteger()))
    op.add_column("recommendations", sa.Column("attribution_window", sa.BigInteger()))
    op.add_column("recommendations", sa.Column("campaign", sa.Text()))


def _restore_imports_that_lost_their_lock() -> None:
    """Give an entry in `batches` to rows that belong to no import, so that they can be listed and undone.

    In release 0.1.0, an import that lost its lock could leave such rows behind.
    """
    for kind, table in ("impressions", "imported_impressions"), ("events", "events"):
        op.execute(f"""
            INSERT INTO batches (id, kind, file, row_count, snapshot, created_at, revision, published_at)
            WITH RECURSIVE named (id) AS (  -- a step down the index for each import, and no scan
                SELECT min(batch_id) FROM {table} WHERE batch_id > 0
                UNION ALL
                SELECT (SELECT min(batch_id) FROM {table} WHERE batch_id > id) FROM named WHERE id IS NOT NULL),
            latest (at) AS (SELECT max(created_at) FROM batches)
            SELECT named.id, '{kind}', 'part of a file, from an import that lost its lock',
                   (SELECT count(*) FROM {table} WHERE batch_id = named.id), false, coalesce(at, 0), revision, at
            FROM named, latest, state
            WHERE named.id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM batches WHERE batches.id = named.id)""")


def _add_catalogue_checkpoints() -> None:
    op.create_table(
        "catalogue_checkpoints",
        sa.Column("revision", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("part", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.add_column("batches", sa.Column("settled", sa.Boolean()))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE catalogue_checkpoints ALTER content SET STORAGE EXTERNAL")


def _add_the_archive() -> None:
    op.create_table(
        "archive",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("late_rows", sa.BigInteger(), nullable=False),
    )
    bounded = "timestamp", "received_at", "batch_id", "line"
    op.create_table(
        "archive_files",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("row_count", sa.BigInteger(), nullable=False),
        sa.Column("published", sa.Boolean(), nullable=False),
        *(sa.Column(f"{end}_{name}", sa.BigInteger()) for name in bounded for end in ("least", "greatest")),
        sqlite_autoincrement=True,
    )
    op.create_table("archive_removals", *(sa.Column(name, sa.Text(), primary_key=True) for name in ("key", "value")))
    op.create_table(
        "archived_events",
        sa.Column("event_id", sa.Text(), primary_key=True),
        sa.Column("timestamp", sa.BigInteger(), nullable=False),
        sa.Column("batch_id", sa.Integer()),
        sa.Column("received_at", sa.BigInteger()),
        *(sa.Column(name, sa.Text()) for name in ("user_id", "anonymous_id", "type", "item_id")),
        sa.Column("value", sa.Double()),
        sa.Column("order_id", sa.Text()),
        sa.Column("by_webhook", sa.Boolean()),
    )
    _create_sparse_index("archived_events_by_user", "archived_events", ["user_id", "timestamp"])
    _create_sparse_index("archived_events_by_batch", "archived_events", ["batch_id"])
    connection = op.get_bind()
    for statement in _ARCHIVED_IDS[connection.dialect.name]:
        connection.exec_driver_sql(statement)


def _partition_recommendations() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_PARTITIONS)
        connection.execute(sa.text(_HAND_OVER))


def _add_the_consoles_tables() -> None:
    op.create_table(
        "butfor_audit",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "butfor_heartbeats",
        sa.Column("worker", sa.Text(), primary_key=True),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "butfor_sign_outs",
        sa.Column("session", sa.Text(), primary_key=True),
        sa.Column("at", sa.BigInteger(), nullable=False),
    )


def _create_sparse_index(name: str, table: str, columns: list[str]) -> None:
    """Index only the rows in which the first column is not null."""
    present = sa.text(f"{columns[0]} IS NOT NULL")
    op.create_index(name, table, columns, sqlite_where=present, postgresql_where=present)
