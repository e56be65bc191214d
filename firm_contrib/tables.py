"""Each package's tables as a whole, for migration tools and tests."""

from collections.abc import Iterable
from functools import partial
from importlib import import_module
from typing import Any

from firm_contrib.packages import KINDS
from firm_core.dialects.base import Dialect
from firm_core.migrations import Migrations
from firm_core.text import refuse_unknown
from firm_core.transactions import Transaction


def migrations_of(only: str | Iterable[str] | None) -> list[Migrations]:
    packages = list(KINDS if only is None else [only] if isinstance(only, str) else only)
    refuse_unknown("package", packages, KINDS)
    return [import_module(f"firm_{package}.migrations").MIGRATIONS for package in packages]


def dropping(migrations: Migrations, dialect: Dialect) -> list[str]:
    return migrations.dropping(dialect, _names(migrations))


def empty(source: Any) -> None:
    """Delete all that a `Queue`, `Cache`, `Channel` or `AuditLog` has stored."""
    source._move_to(*(database.target for database in source._databases))  # it forgets, too
    for database in source._databases:
        database.migrate()
        database.write(partial(_empty, migrations=database.migrations))


def _empty(tx: Transaction, migrations: Migrations) -> None:
    names, marks = _names(migrations), f"{migrations.package}_marks"
    used = [name for name in names if name != marks and tx.script(f"SELECT 1 FROM {name} LIMIT 1")]
    if marks not in names:
        for name in used:
            tx.script(f"DELETE FROM {name}")
    elif used or tx.script(f"SELECT 1 FROM {marks} WHERE trimmed > 0"):
        # Positions must start again, and the audit log refuses a DELETE.
        for statement in dropping(migrations, tx.dialect):
            tx.script(statement)
        migrations.upgrade(tx)


def _names(migrations: Migrations) -> list[str]:
    return list(import_module(f"{migrations.package}.schema").metadata.tables)
