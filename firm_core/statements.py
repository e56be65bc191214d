"""Statements that are built once with SQLAlchemy Core and compiled once for each driver."""

import weakref
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

Params = Mapping[str, Any]
Row = tuple[Any, ...]
Key = str | int


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Members(sa.types.UserDefinedType[Any]):
    """The type of a parameter that holds a set of strings or integers, of any size."""

    cache_ok = True


@dataclass(frozen=True, eq=False)
class Driver:
    """What it takes to write SQL and parameters for one driver."""

    compiler: sa.Dialect
    pack: Callable[[Collection[Key]], object]
    #: How its SQL asks for the time.
    now: str


class _Clock:
    """For tests: how far ahead of the database's clock the statements of this process are."""

    def __init__(self) -> None:
        self.ahead = 0
        self.readers: weakref.WeakSet[Statement] = weakref.WeakSet()

    def set_ahead(self, microseconds: int) -> None:
        if microseconds != self.ahead:
            self.ahead = microseconds
            for statement in list(self.readers):
                statement._compiled.clear()


CLOCK = _Clock()


class Compiled:
    """The text of a statement for one driver, and the way to arrange its parameters."""

    def __init__(self, clause: sa.ClauseElement, driver: Driver) -> None:
        compiled = clause.compile(dialect=driver.compiler)
        assert isinstance(compiled, SQLCompiler)
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        self.sql = compiled.string
        if CLOCK.ahead:
            self.sql = self.sql.replace(driver.now, f"({driver.now} + {CLOCK.ahead})")
        self._order = compiled.positiontup
        self._constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        self._sets = [name for name, bind in binds.items() if isinstance(bind.type, Members)]
        self._names = list(binds)
        self._pack = driver.pack

    def bind(self, params: Params) -> Any:
        values = {**params, **self._constants}
        for name in self._sets:
            values[name] = self._pack(values[name])
        if self._order is None:
            return {name: values[name] for name in self._names}
        return tuple([values[name] for name in self._order])


class Statement:
    """A statement that skips SQLAlchemy's work for each call.

    Values reach the driver, and come back, as they are: keep to integers, text and bytes.
    """

    def __init__(self, clause: sa.ClauseElement) -> None:
        self.clause = clause
        self._compiled: dict[Driver, Compiled] = {}

    def compiled(self, driver: Driver) -> Compiled:
        try:
            return self._compiled[driver]
        except KeyError:
            compiled = Compiled(self.clause, driver)
            if driver.now in compiled.sql:
                CLOCK.readers.add(self)
            return self._compiled.setdefault(driver, compiled)


class Template(sa.ColumnElement[Any]):
    """SQL that Core cannot express, with `{name}` holes for the parts that it can.

    A part is a table, an expression, a list of expressions, or SQL text.
    """

    inherit_cache = False

    def __init__(self, sql: str, **parts: object) -> None:
        self.sql = sql
        self.parts = parts


@compiles(Template)
def _render(template: Template, compiler: SQLCompiler, **options: Any) -> str:
    def render(part: object) -> str:
        if isinstance(part, sa.Table):
            return part.name
        if isinstance(part, sa.ClauseElement):
            return compiler.process(part)
        if isinstance(part, list | tuple):
            return ", ".join(map(render, part))
        return str(part)

    return template.sql.format_map({name: render(part) for name, part in template.parts.items()})
