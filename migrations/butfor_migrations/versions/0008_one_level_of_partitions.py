"""In Postgres, make `recommendations` a table that is partitioned by day and by nothing else.

In format 0007 it has two parts: `recommendations_by_day`, and perhaps `recommendations_undivided` with the rows that
release 0.1.0 logged. A key is unique only within a partition, so a replayed spool could double one of those rows.

Here `recommendations_by_day` takes the place of its parent. The undivided table becomes an ordinary day's partition: it
is named after its last day, and its range reaches back to the beginning. Each timestamp then has one partition, whose
primary key refuses a repeated row. The undivided table is read once, and only the rows at its edge are moved.
"""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op
from psycopg.errors import LockNotAvailable

from butfor_migrations import MigrationRefusedError

revision = "0008"
down_revision = "0007"

_SECOND = 1_000_000  # timestamps are in microseconds
_DAY = 86_400 * _SECOND
_SECONDS_BETWEEN_TRIES = 0.5

# For each view on `recommendations`, a statement that defines it again on whichever table has that name.
_VIEW_DEFINITIONS = """
    SELECT DISTINCT format(
        'CREATE OR REPLACE VIEW %s %s AS %s',
        view.oid::regclass, 'WITH (' || array_to_string(view.reloptions, ', ') || ')', pg_get_viewdef(view.oid))
    FROM pg_depend
    JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND pg_rewrite.oid = objid
    JOIN pg_class AS view ON view.oid = ev_class AND view.relkind = 'v'
    WHERE refclassid = 'pg_class'::regclass AND refobjid = 'recommendations'::regclass"""

# For each privilege on `recommendations` or one of its columns, a statement that grants it again.
_GRANTS = """
    WITH privileges (columns, list) AS (
        SELECT NULL, coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE oid = 'recommendations'::regclass
        UNION ALL
        SELECT format('(%I)', attname), attacl FROM pg_attribute
        WHERE attrelid = 'recommendations'::regclass AND NOT attisdropped)
    SELECT format(
        'GRANT %s %s ON recommendations TO %s %s',
        privilege_type, columns, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM privileges, aclexplode(list)"""

# What would stop the old parent from being dropped, and what would be dropped with it unasked.
_DEPENDANTS = """
    SELECT DISTINCT replace(
        CASE WHEN rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, ev_class, 0)
        ELSE pg_describe_object(classid, objid, 0) END,
        'recommendations_0007', 'recommendations')
    FROM pg_depend
    LEFT JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND pg_rewrite.oid = objid
    WHERE refclassid = 'pg_class'::regclass AND refobjid = 'recommendations_0007'::regclass
    AND (deptype = 'n' OR classid::regclass::text IN ('pg_policy', 'pg_publication_rel', 'pg_rewrite', 'pg_trigger'))
    ORDER BY 1"""

_FIRST_DAY = """
    SELECT min(right(relname, 8)) FROM pg_partition_tree('recommendations') JOIN pg_class ON oid = relid
    WHERE relname ~ '^recommendations_[0-9]{8}$'"""

# The column stays, unused, if somebody's view selects it.
_DROP_THE_COLUMN = """DO $$ BEGIN
    ALTER TABLE recommendations DROP COLUMN undivided;
    EXCEPTION WHEN dependent_objects_still_exist THEN NULL;
END $$"""


def upgrade() -> None:
    """Replace the two levels of partitions by one, keeping every row, grant and view. SQLite needs no change."""
    if op.get_bind().dialect.name != "postgresql":
        return
    _lock_the_log()
    has_undivided_table = _run("SELECT to_regclass('recommendations_undivided')").scalar() is not None
    if has_undivided_table:
        _run("ALTER TABLE recommendations DETACH PARTITION recommendations_undivided")
    _replace_the_parent()
    if has_undivided_table:
        _attach_the_undivided_table()
    _run(_DROP_THE_COLUMN)


def _lock_the_log() -> None:
    """Wait until nobody reads or writes the recommendations, and then lock them for the rest of the transaction.

    Every reader of the log locks `archive_files` first, so no snapshot can miss the rows that move. Whoever waits for a
    lock makes all later readers wait too. So each try is short, and a long export does not hold up the running service.
    """
    while True:
        try:
            with op.get_bind().begin_nested():
                _run("SET LOCAL lock_timeout = '50ms'; LOCK TABLE archive_files; LOCK TABLE recommendations")
                _run("SET LOCAL lock_timeout = DEFAULT")
            return
        except sa.exc.OperationalError as error:
            if not isinstance(error.orig, LockNotAvailable):
                raise
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _replace_the_parent() -> None:
    """Give `recommendations_by_day` its parent's name, grants and views, and drop the parent."""
    grants = _run(_GRANTS).scalars().all()
    view_definitions = _run(_VIEW_DEFINITIONS).scalars().all()
    _run("""
        ALTER TABLE recommendations DETACH PARTITION recommendations_by_day;
        ALTER TABLE recommendations RENAME TO recommendations_0007;
        ALTER TABLE recommendations_by_day RENAME TO recommendations""")
    for grant in grants:
        _run(grant)
    for definition in view_definitions:
        # A view that cannot be changed, such as another role's, is named in the refusal below.
        with suppress(sa.exc.ProgrammingError), op.get_bind().begin_nested():
            _run(definition)
    if dependants := _run(_DEPENDANTS).scalars().all():
        raise MigrationRefusedError(
            f"this migration replaces the table recommendations, and cannot move these to the new one: "
            f"{'; '.join(dependants)}. Nothing has changed. Drop them, run `butfor migrate`, and create them again"
        )
    _run("DROP TABLE recommendations_0007")


def _attach_the_undivided_table() -> None:
    """Make the undivided table the partition for everything before one midnight, and name it after its last day."""
    end = _end_of_the_undivided_range()
    name = f"recommendations_{datetime.fromtimestamp((end - _DAY) // _SECOND, UTC):%Y%m%d}"
    columns = ", ".join(f'"{column}"' for column in _run("SELECT * FROM recommendations LIMIT 0").keys())  # noqa: SIM118
    _run(f"""
        ALTER TABLE recommendations_undivided ALTER undivided DROP NOT NULL, ALTER undivided DROP DEFAULT;

        WITH later AS (DELETE FROM recommendations_undivided WHERE timestamp >= {end} RETURNING {columns})
        INSERT INTO recommendations ({columns}) TABLE later ON CONFLICT DO NOTHING;

        WITH earlier AS (DELETE FROM recommendations_other_days WHERE timestamp < {end} RETURNING {columns})
        INSERT INTO recommendations_undivided ({columns}) TABLE earlier ON CONFLICT DO NOTHING;

        ALTER TABLE recommendations_undivided RENAME TO {name};
        ALTER TABLE recommendations ATTACH PARTITION {name} FOR VALUES FROM (MINVALUE) TO ({end})""")


def _end_of_the_undivided_range() -> int:
    """Return the midnight after the table's last row, or sooner where the coming days or existing partitions begin."""
    last_instant = int(time.time()) * _SECOND
    if (last_row := _run("SELECT max(timestamp) FROM recommendations_undivided").scalar()) is not None:
        last_instant = min(last_instant, last_row)
    end = last_instant // _DAY * _DAY + _DAY
    if first_day := _run(_FIRST_DAY).scalar():
        first_midnight = datetime.fromisoformat(first_day).replace(tzinfo=UTC)
        end = min(end, int(first_midnight.timestamp()) * _SECOND)
    return end


def _run(statements: str) -> sa.CursorResult[Any]:
    """Execute SQL exactly as it is written, whatever percent signs or colons it has."""
    return op.get_bind().exec_driver_sql(statements, execution_options={"no_parameters": True})
