"""Placements, and what a recommendation keeps of its placement and campaign. No row is rewritten."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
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
