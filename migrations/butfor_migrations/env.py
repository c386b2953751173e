"""The script that Alembic runs, with the connection and the version table that `upgrade` passes."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
