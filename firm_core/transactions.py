"""What an operation runs on. It looks the same whether we own the transaction or borrow it."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from firm_core.dialects.base import Dialect
from firm_core.primitives import (
    Fetch,
    Firsts,
    InsertIfAbsent,
    Inserts,
    Move,
    Number,
    Scan,
    Take,
    Upsert,
)
from firm_core.statements import Driver, Key, Params, Row, Statement, as_json
from firm_core.watchdog import WATCHDOG

_NONE: Params = frozendict({})
_KEYS_AT_ONCE = 50_000  # far inside MariaDB's 16 MB packet


class Transaction(ABC):
    """Runs statements and primitives. It has no commit: that belongs to whoever began it."""

    #: The driver's own cursor, where we may use it directly.
    cursor: Any = None

    def __init__(self, dialect: Dialect, driver: Driver) -> None:
        self.dialect = dialect
        self.driver = driver

    @abstractmethod
    def execute(self, sql: str, params: Any) -> Any:
        """Run SQL in the driver's style. Returns an object with `fetchall` and `rowcount`."""

    @abstractmethod
    def script(self, sql: str) -> list[Row]:
        """Run SQL text of ours that has no parameters, and return its rows, if it has any."""

    def rows(self, statement: Statement, params: Params = _NONE) -> list[Row]:
        compiled = statement.compiled(self.driver)
        return list(self.execute(compiled.sql, compiled.bind(params)).fetchall())

    def value(self, statement: Statement, params: Params = _NONE) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(statement, params)
        return rows[0][0] if rows else None

    def run(self, statement: Statement, params: Params = _NONE) -> int:
        """Run a statement that has no result, and return how many rows it matched."""
        compiled = statement.compiled(self.driver)
        count: int = self.execute(compiled.sql, compiled.bind(params)).rowcount
        return count

    def now(self) -> int:
        """The database's clock, in microseconds since the epoch."""
        return int(self.value(self.dialect.clock))

    def insert(self, inserts: Inserts, params: Params) -> None:
        self.dialect.insert(self, inserts, params)

    def insert_if_absent(self, insert: InsertIfAbsent, params: Params) -> None:
        self.dialect.insert_if_absent(self, insert, params)

    def insert_many(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Insert rows that have a value for every column, in the table's order."""
        if rows:
            self.dialect.insert_many(self, table, rows)

    def insert_or_lock(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """`insert_many`, in this order. Where a key is taken, it locks that row instead."""
        self.dialect.insert_or_lock(self, table, rows)

    def upsert(self, upsert: Upsert, params: Params) -> None:
        self.dialect.upsert(self, upsert, params)

    def upsert_many(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """`insert_many`, in place of the rows that have their keys. No key may come twice."""
        self.dialect.upsert_many(self, table, rows)

    def number(self, number: Number, keys: Sequence[int], *, after: int) -> None:
        self.dialect.number(self, number, {"keys": as_json(keys), "after": after})

    def take(self, take: Take, params: Params) -> list[str]:
        return [key for (key,) in self.dialect.take(self, take, params)]

    def fetch(self, fetch: Fetch, keys: Sequence[Key], params: Params = _NONE) -> Sequence[Row]:
        rows: list[Row] = []
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = as_json(keys[start : start + _KEYS_AT_ONCE])
            rows += self.dialect.fetch(self, fetch, {**params, "keys": some})
        return rows

    def scan(self, scan: Scan, params: Params) -> Sequence[Row]:
        return self.dialect.scan(self, scan, params)

    def firsts(self, firsts: Firsts, counts: Mapping[str, int]) -> Sequence[Row]:
        return self.dialect.firsts(self, firsts, list(counts.items()))

    def move(self, move: Move, params: Params) -> Sequence[Row]:
        return self.dialect.move(self, move, _with_keys_as_json(params))

    def transfer(self, move: Move, params: Params) -> int:
        """A quicker `move` that only counts, for `Keyed` rows that nobody else can touch."""
        return self.dialect.transfer(self, move, _with_keys_as_json(params))


class Cursor(Transaction):
    """A driver's connection, used directly."""

    def __init__(self, dialect: Dialect, driver: Driver, connection: Any, cursor: Any) -> None:
        super().__init__(dialect, driver)
        self.connection = connection
        self.cursor = cursor
        #: What the dialect has learnt about this connection.
        self.notes: dict[str, Any] = {}
        #: Set while the one `insert` that is to come is a whole transaction by itself.
        self.inserts_alone = False

    @cached_property
    def line(self) -> socket.socket:
        """A copy of the connection's socket, which stays ours when the driver closes its own."""
        return socket.socket(fileno=socket.dup(self.dialect.socket_of(self.connection)))

    def insert(self, inserts: Inserts, params: Params) -> None:
        if self.inserts_alone:
            self.inserts_alone = False
            self.dialect.insert_alone(self, inserts, params)
        else:
            super().insert(inserts, params)

    def look_up(self, statement: Statement, key: int, check: bytes, within: float) -> Any:
        """`value`, the quickest way, for a statement with these two parameters in this order."""
        sql = statement.compiled(self.driver).sql
        if self.dialect.embedded:
            # sqlite3 would first search for an adapter of bytes.
            rows = self.cursor.execute(sql, (key, bytearray(check))).fetchall()
        else:
            watch = WATCHDOG.watch(self.line, within)
            try:
                rows = self.execute(sql, (key, check)).fetchall()
            finally:
                WATCHDOG.release(watch)  # if it was cut just now, its next use finds that out
        return rows[0][0] if rows else None

    def execute(self, sql: str, params: Any) -> Any:
        self.cursor.execute(sql, params)
        return self.cursor

    def script(self, sql: str) -> list[Row]:
        self.cursor.execute(sql)
        return list(self.cursor.fetchall()) if self.cursor.description else []


def _with_keys_as_json(params: Params) -> Params:
    return {**params, "keys": as_json(params["keys"])} if "keys" in params else params
