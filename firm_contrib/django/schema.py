"""Our tables, made and dropped on Django's own connection."""

from typing import Any

from firm_contrib import tables
from firm_contrib.django.configuration import options_of
from firm_contrib.packages import KINDS
from firm_core import borrowed


def packages_on(alias: str) -> list[str]:
    return [package for package in KINDS if options_of(package)["database"] == alias]


def upgrade(connection: Any) -> None:
    for migrations in tables.migrations_of(packages_on(connection.alias)):
        with borrowed.borrow(connection) as loan:
            migrations.upgrade(loan.tx)


def drop(connection: Any) -> None:
    for migrations in tables.migrations_of(packages_on(connection.alias)):
        with borrowed.borrow(connection) as loan:
            for statement in tables.dropping(migrations, loan.tx.dialect):
                loan.tx.script(statement)
