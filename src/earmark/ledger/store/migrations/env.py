"""Alembic's entry point. `store.upgrading` gives it a connection that already holds the lock."""

from alembic import context

from earmark.ledger.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
