"""Alembic runs this, with the connection that `database.py` hands it."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="lab_version",
    transactional_ddl=True,
    # SQLite can change a column only by copying its table.
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
