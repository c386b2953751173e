"""An import that lost its lock could leave rows that belong to no import. Each such gets its entry back, so that it can
be listed and undone. From this format on, the format's number is in `butfor_version`."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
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
