"""Applies what Alembic's autogenerate proposes for a model with one more column."""

import sys

import sqlalchemy as sa
from alembic.autogenerate import produce_migrations
from alembic.migration import MigrationContext
from alembic.operations import Operations

path, is_told = sys.argv[1], sys.argv[2] == "true"
model = sa.MetaData()
sa.Table(
    "users",
    model,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("age", sa.Integer),
)
setting = {"include_name": lambda name, kind, _: not (kind == "table" and name.startswith("_livelite_"))}

with sa.create_engine(f"sqlite:///{path}").begin() as connection:
    context = MigrationContext.configure(connection, opts=setting if is_told else {})
    for change in produce_migrations(context, model).upgrade_ops.ops:
        for operation in getattr(change, "ops", [change]):
            Operations(context).invoke(operation)
