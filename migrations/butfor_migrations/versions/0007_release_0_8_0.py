"""Recommendations by day in Postgres, the archive's tables, and the catalogue's checkpoints. No row is copied."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

# Postgres reads a table through to attach it, unless its constraints prove that it fits. So the old table gets a column
# that is never null, which is all that its range asks. New rows have that null, and go to the tables by day.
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

# The old table's grants pass to the new one, and it goes if it is empty and nobody's view needs it.
_HANDING_OVER = """DO $$ DECLARE held record; BEGIN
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
    op.create_table(
        "catalogue_checkpoints",
        sa.Column("revision", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("part", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.add_column("batches", sa.Column("settled", sa.Boolean()))
    _create_archive_tables()
    connection = op.get_bind()
    for statement in _ARCHIVED_IDS[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_PARTITIONS)
        connection.exec_driver_sql("ALTER TABLE catalogue_checkpoints ALTER content SET STORAGE EXTERNAL")
        connection.execute(sa.text(_HANDING_OVER))


def _create_archive_tables() -> None:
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
    for name, columns in ("user", ["user_id", "timestamp"]), ("batch", ["batch_id"]):
        present = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(
            f"archived_events_by_{name}", "archived_events", columns, sqlite_where=present, postgresql_where=present
        )
