"""Alembic runs this file, with the connection and the table that `upgrade` passed."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
