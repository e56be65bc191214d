"""Our tables, from a revision of your own alembic history."""

from collections.abc import Iterable
from typing import Any

from firm_contrib import tables
from firm_core import borrowed
from firm_core.dialects import dialect_named
from firm_core.migrations import include_name

__all__ = ["drop_tables", "include_name", "upgrade_tables"]

Packages = str | Iterable[str] | None


def upgrade_tables(op: Any, only: Packages = None, *, after: str | None = None) -> None:
    """Create or update the tables, in the revision's own transaction.

    `after` is for `alembic upgrade --sql`, which cannot ask which of our revisions they have.
    """
    context = op.get_context()
    for migrations in tables.migrations_of(only):
        if context.as_sql:
            context.impl.static_output(migrations.sql(dialect_named(context.dialect.name), after))
        else:
            with borrowed.borrow(op.get_bind()) as loan:
                migrations.upgrade(loan.tx)


def drop_tables(op: Any, only: Packages = None) -> None:
    """Drop them, with all that they hold."""
    for migrations in tables.migrations_of(only):
        for statement in tables.dropping(migrations, dialect_named(op.get_context().dialect.name)):
            op.execute(statement)
