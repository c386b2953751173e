"""Links between ids, and experiments with variants, placements, ramps, segments and a guard. No row is rewritten."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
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
    _sparse_index("links_by_person", "links", "person_id")
    _sparse_index("events_by_order", "events", "order_id")
    op.add_column("events", sa.Column("anonymous_id", sa.Text()))
    op.add_column("events", sa.Column("beside_items", sa.Boolean()))
    op.add_column("recommendations", sa.Column("variant", sa.Text()))
    op.add_column("enrolments", sa.Column("context", sa.Text()))
    for name in "variants", "placements", "segments", "ramps", "stopped_arms":
        op.add_column("experiments", sa.Column(name, sa.Text(), nullable=False, server_default="[]"))
    op.add_column("experiments", sa.Column("stop_if_worse", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("experiments", sa.Column("frozen", sa.Text()))
    op.add_column("experiments", sa.Column("kept", sa.Text()))


def _sparse_index(name: str, table: str, column: str) -> None:
    present = sa.text(f"{column} IS NOT NULL")
    op.create_index(name, table, [column], sqlite_where=present, postgresql_where=present)
