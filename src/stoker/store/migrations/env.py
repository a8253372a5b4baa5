"""Alembic runs this with the connection that `open_database` gives it."""

from alembic import context

from stoker.store.tables import Base

context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
context.run_migrations()
