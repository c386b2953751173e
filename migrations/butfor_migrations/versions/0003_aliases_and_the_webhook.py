"""Items' aliases, and the mark of the events that came by the webhook. No row is rewritten."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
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
    op.add_column("events", sa.Column("by_webhook", sa.Boolean()))
    present = sa.text("by_webhook IS NOT NULL")
    op.create_index("events_by_webhook", "events", ["by_webhook"], sqlite_where=present, postgresql_where=present)
