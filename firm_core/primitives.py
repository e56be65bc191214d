"""What a store can ask for without knowing the database. Each dialect has its own SQL for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from firm_core.statements import Statement

Expression = sa.ColumnElement[Any]


def key_of(table: sa.Table) -> sa.Column[Any]:
    """The first column of the primary key. It holds an integer, or a key from `firm_core.keys`."""
    return next(iter(table.primary_key.columns))


def kind_of(key: Expression) -> str:
    return "bigint" if isinstance(key.type, sa.Integer) else "text"


@dataclass(frozen=True, eq=False)
class Take:
    """Lock the first `:limit` rows in the order of an index, passing over locked rows.

    `where` must pin the index's columns before `order_by`: InnoDB locks every row that it sorts.
    """

    table: sa.Table
    index: str
    where: Expression
    order_by: Sequence[Expression]


@dataclass(frozen=True, eq=False)
class Keyed:
    """Lock the rows whose keys are in `:keys` and that match `where`, waiting for them."""

    table: sa.Table
    where: Expression = field(default_factory=sa.true)


@dataclass(frozen=True, eq=False)
class Fetch:
    """Read the key, then `columns`, of many rows by their keys. If `locking`, wait for them.

    With `skip_locked` as well, leave out those that another transaction has locked.
    """

    table: sa.Table
    columns: Sequence[Expression]
    locking: bool = False
    skip_locked: bool = False

    @cached_property
    def has_bytes(self) -> bool:
        return any(isinstance(column.type, sa.LargeBinary) for column in self.columns)


@dataclass(frozen=True, eq=False)
class Scan:
    """Read the first `:limit` rows by `order_by`, without locking them. They come in no order."""

    table: sa.Table
    index: str
    columns: Sequence[Expression]
    where: Expression
    order_by: Expression | Sequence[Expression]


@dataclass(frozen=True, eq=False)
class Firsts:
    """For each of many values of `column`, read it and `order_by` of its first rows, in no order.

    The index has exactly those columns, and the values are keys from `firm_core.keys`.
    """

    table: sa.Table
    index: str
    column: sa.Column[Any]
    order_by: Sequence[sa.Column[Any]]


@dataclass(frozen=True, eq=False)
class Move:
    """Delete rows and insert them into `target`, if there is one.

    A target column gets its entry in `values`, or else the source column of the same name. The
    result has a row for each row moved, in no order: its key, then the `returning` columns.
    """

    rows: Take | Keyed
    target: sa.Table | None
    values: Mapping[str, Expression] = field(default_factory=dict)
    returning: Sequence[sa.Column[Any]] = ()

    @property
    def source(self) -> sa.Table:
        return self.rows.table

    @property
    def result(self) -> list[sa.Column[Any]]:
        return [key_of(self.source), *self.returning]

    def copied(self, target: sa.Table) -> list[Expression]:
        return [
            self.values[name] if name in self.values else self.source.c[name]
            for name in column_names(target)
        ]


@dataclass(frozen=True, eq=False)
class Inserts:
    """Insert one row into each of several tables, from one set of parameters."""

    statements: Sequence[sa.Insert]

    @cached_property
    def separately(self) -> list[Statement]:
        return [Statement(statement) for statement in self.statements]


@dataclass(frozen=True, eq=False)
class InsertIfAbsent:
    """Insert a row unless its key is taken, which is not an error."""

    table: sa.Table
    values: Mapping[str, Expression]


@dataclass(frozen=True, eq=False)
class Upsert:
    """Insert a row, in place of the one that has its key."""

    table: sa.Table
    values: Mapping[str, Expression]


@dataclass(frozen=True, eq=False)
class Number:
    """Set `column` to `:after` + 1, + 2 and so on, in the rows with the integer keys in `:keys`."""

    table: sa.Table
    column: sa.Column[Any]


def column_names(table: sa.Table) -> list[str]:
    return [str(column.name) for column in table.columns]
