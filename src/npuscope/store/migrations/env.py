"""Alembic runs this file, inside the transaction that `store.database` has opened."""

from alembic import context

from npuscope.store.rows import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
