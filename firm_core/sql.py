"""Column types and expressions that mean the same on every database."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from firm_core.dialects import dialect_named
from firm_core.primitives import Expression, kind_of
from firm_core.statements import Members, Template

#: Times are microseconds since the epoch: no zone, rounding or range differs between databases.
MOMENT = sa.BigInteger()

LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(collation="utf8mb4_bin"), "mysql", "mariadb")
LONG_BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")

#: For an integer primary key. On SQLite it is the rowid.
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class _SameAsId(sa.types.UserDefinedType[int]):
    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "INTEGER GENERATED ALWAYS AS (id)"


#: For `firm_core.sequencer`, in a table with a `SERIAL` called `id`.
POSITION = sa.BigInteger().with_variant(_SameAsId(), "sqlite")


def exact_text(length: int, *, ascii_only: bool = False) -> sa.String:
    """Text that compares and sorts by code point. MySQL ignores trailing spaces: refuse them."""
    collation = "ascii_bin" if ascii_only else "utf8mb4_bin"
    return (
        sa.String(length)
        .with_variant(sa.String(length, collation="C"), "postgresql")
        .with_variant(sa.String(length, collation=collation), "mysql", "mariadb")
    )


def narrowed(table: sa.Table, names: Iterable[str]) -> sa.Table:
    """`table` with these columns alone, for an insert that leaves the others to the database."""
    columns = (sa.Column(name, table.c[name].type) for name in names)
    return sa.Table(table.name, sa.MetaData(), *columns)


class _Portable(sa.ColumnElement[Any]):
    """An expression whose template is an attribute of the dialect."""

    inherit_cache = False

    def __init__(self, template: str, result: sa.types.TypeEngine[Any], **parts: object) -> None:
        self.template = template
        self.type = result
        self.parts = parts


@compiles(_Portable)
def _render(element: _Portable, compiler: SQLCompiler, **options: Any) -> str:
    sql = getattr(dialect_named(compiler.dialect.name), element.template)
    return compiler.process(Template(sql, **element.parts))


def now() -> Expression:
    """The database's clock, as a `MOMENT`. It holds still during a statement."""
    return _Portable("now", MOMENT)


def least(*values: Expression) -> Expression:
    """The smallest of two or more integers."""
    return _Portable("least", MOMENT, values=values)


def unless_binary(column: Expression) -> Expression:
    """The column, but not bytes that SQLite has let into it, which its JSON would take for text."""
    return _Portable("unless_binary", column.type, column=column)


def one_of(column: Expression, parameter: str) -> Expression:
    """`column IN :parameter`, for a set of any size, in a statement compiled once."""
    members = sa.bindparam(parameter, type_=Members())
    parts = {"column": column, "members": members, "kind": kind_of(column)}
    return _Portable("one_of", sa.types.NullType(), **parts)


def descending_within(pinned: Expression, column: Expression) -> Expression:
    """The order of an index of these two, backwards, where `pinned` is `one_of` a single value."""
    return _Portable("pinned_descending", sa.types.NullType(), pinned=pinned, column=column)


def onward_from(columns: Sequence[Expression], suffix: str = "") -> Expression:
    """Rows at or after the parameters named as `columns`, as a place to start in their index."""
    return _Onward(columns, suffix)


class _Onward(sa.ColumnElement[Any]):
    inherit_cache = False

    def __init__(self, columns: Sequence[Expression], suffix: str) -> None:
        self.columns = columns
        self.suffix = suffix


@compiles(_Onward)
def _render_onward(element: _Onward, compiler: SQLCompiler, **options: Any) -> str:
    start = [param(column.name + element.suffix, column) for column in element.columns]
    return compiler.process(dialect_named(compiler.dialect.name).onward(element.columns, start))


def param(name: str, like: Expression | None = None) -> Expression:
    """A parameter with the type of a column, or a 64-bit integer."""
    return sa.bindparam(name, type_=MOMENT if like is None else like.type)


def constant(value: int | str) -> Expression:
    """A constant of ours, written into the SQL so that a prepared plan can rely on it."""
    return sa.literal_column(repr(value))
