"""The statements of the primitives, each built once from a dialect's templates."""

import functools
from collections.abc import Sequence
from itertools import chain

import sqlalchemy as sa

from firm_core.primitives import (
    Expression,
    Fetch,
    Firsts,
    InsertIfAbsent,
    Keyed,
    Move,
    Number,
    Scan,
    Take,
    Upsert,
    column_names,
    key_of,
)
from firm_core.statements import Row, Statement, Template
lazy from firm_core.dialects.base import Dialect
lazy from firm_core.transactions import Transaction

KEYS = sa.bindparam("keys", type_=sa.Text())
ROWS = sa.bindparam("rows", type_=sa.Text())
LIMIT = sa.bindparam("limit", type_=sa.Integer())

ROWS_AT_ONCE = 250


def insert_values(tx: Transaction, table: sa.Table, rows: Sequence[Row], ending: str = "") -> None:
    for start in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[start : start + ROWS_AT_ONCE]
        sql = _with_values(table, len(some), tx.driver.compiler.paramstyle)
        tx.execute(f"{sql} {ending}", tuple(chain.from_iterable(some)))


@functools.lru_cache(maxsize=64)
def _with_values(table: sa.Table, count: int, paramstyle: str) -> str:
    names = column_names(table)
    marker = {"qmark": "?", "numeric_dollar": "${}"}.get(paramstyle, "%s")
    values = ", ".join([f"({', '.join([marker] * len(names))})"] * count)
    numbered = values.format(*range(1, count * len(names) + 1))
    return f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {numbered}"


@functools.cache
def on_conflict(dialect: Dialect, table: sa.Table, template: str) -> str:
    key = key_of(table).name
    others = [column.name for column in table.columns if not column.primary_key]
    changes = [dialect.replacement.format(name=name) for name in others]
    whole_key = ", ".join(column.name for column in table.primary_key)
    return template.format(key=key, whole_key=whole_key, changes=", ".join(changes))


@functools.cache
def adding(dialect: Dialect, insert: InsertIfAbsent | Upsert) -> Statement:
    template = dialect.or_replace if isinstance(insert, Upsert) else dialect.if_absent
    ending = on_conflict(dialect, insert.table, template)
    names, values = zip(*insert.values.items(), strict=True)
    sql = "INSERT INTO {table} ({names}) VALUES ({values}) " + ending
    return Statement(Template(sql, table=insert.table, names=names, values=values))


@functools.cache
def numbering(dialect: Dialect, number: Number) -> Statement:
    table, after = number.table, sa.bindparam("after", type_=sa.BigInteger())
    parts = {"table": table, "column": number.column.name, "key": key_of(table)}
    return Statement(Template(dialect.numbering, keys=KEYS, after=after, **parts))


@functools.cache
def locking(dialect: Dialect, rows: Take | Keyed, *columns: Expression) -> Statement:
    select = dialect.locking(rows, Template(dialect.packed_row, columns=columns))
    return Statement(Template(dialect.packed_rows, select=select))


@functools.cache
def fetching(dialect: Dialect, fetch: Fetch, packed: bool) -> Statement:
    columns = [key_of(fetch.table), *fetch.columns]
    lock = dialect.for_update_or_skip if fetch.skip_locked else dialect.for_update
    select = Template(
        "SELECT {columns} FROM {keyed}" + (lock if fetch.locking else ""),
        columns=Template(dialect.packed_row, columns=columns) if packed else columns,
        keyed=dialect.keyed(fetch.table),
        table=fetch.table,
    )
    return Statement(Template(dialect.packed_rows, select=select) if packed else select)


@functools.cache
def scanning(dialect: Dialect, scan: Scan) -> Statement:
    select = Template(
        dialect.select_first,
        index=scan.index,
        columns=Template(dialect.packed_row, columns=list(scan.columns)),
        table=scan.table,
        where=scan.where,
        order=scan.order_by,
        limit=LIMIT,
    )
    return Statement(Template(dialect.packed_rows, select=select))


def first_rows(dialect: Dialect, wanted: Firsts, value: object, count: object) -> Template:
    return Template(
        dialect.select_first,
        index=wanted.index,
        columns=Template(dialect.packed_row, columns=[wanted.column, *wanted.order_by]),
        table=wanted.table,
        where=Template("{column} = {value}", column=wanted.column, value=value),
        order=wanted.order_by,
        limit=count,
    )


@functools.cache
def firsts(dialect: Dialect, wanted: Firsts, size: int) -> Statement:
    parts = {
        f"part{number}": first_rows(
            dialect,
            wanted,
            sa.bindparam(f"value{number}", type_=sa.Text()),
            sa.bindparam(f"count{number}", type_=sa.Integer()),
        )
        for number in range(size)
    }
    union = " UNION ALL ".join(f"SELECT * FROM ({{{name}}}) AS {name}" for name in parts)
    return Statement(Template(dialect.packed_rows, select=Template(union, **parts)))


@functools.cache
def writes(dialect: Dialect, move: Move, checked: bool) -> list[Statement]:
    """Copy and delete the rows in `:keys`; if `checked`, only those that match the condition."""
    keyed = dialect.keyed(move.source)
    if checked:
        keyed = Template("{keyed} AND {where}", keyed=keyed, where=move.rows.where)
    delete = Statement(Template(dialect.delete_keyed, table=move.source, keyed=keyed))
    if move.target is None:
        return [delete]
    copy = Template(
        "INSERT INTO {target} ({names}) SELECT {values} FROM {keyed}",
        target=move.target,
        names=column_names(move.target),
        values=move.copied(move.target),
        keyed=keyed,
    )
    return [Statement(copy), delete]
