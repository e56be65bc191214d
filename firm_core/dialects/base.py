"""What every dialect provides. Where it has nothing better, that is the portable SQL."""

import enum
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

import msgspec
import sqlalchemy as sa

from firm_core.dialects import portable
from firm_core.dialects.loans import Loans
from firm_core.dialects.portable import KEYS, LIMIT
from firm_core.errors import UnsupportedServer
from firm_core.primitives import (
    Expression,
    Fetch,
    Firsts,
    InsertIfAbsent,
    Inserts,
    Keyed,
    Move,
    Number,
    Scan,
    Take,
    Upsert,
    key_of,
    kind_of,
)
from firm_core.statements import Driver, Key, Params, Row, Statement, Template, as_json
lazy from firm_core.transactions import Cursor, Transaction


class Trouble(enum.Enum):
    """What a driver's error means for the transaction that met it."""

    CONTENTION = enum.auto()
    DISCONNECTED = enum.auto()
    DUPLICATE = enum.auto()
    NO_TABLE = enum.auto()
    FORBIDDEN = enum.auto()
    OTHER = enum.auto()


class Server(NamedTuple):
    """What `firm doctor` says of a database."""

    version: str
    #: Connections: the most that it takes, and those that are open. A file has no such limit.
    allowed: int | None
    in_use: int | None
    #: Its settings that weaken a guarantee, in sentences.
    complaints: list[str]


class Dialect(ABC):
    """The primitives of one database. A dialect holds no state but its compiled statements."""

    name: ClassVar[str]
    #: The drivers that we can run transactions of our own on. `conn=` takes any.
    drivers: ClassVar[tuple[str, ...]]
    #: Whether `notify` sends anything, and whether `listen` can hear anything.
    notifies: ClassVar[bool] = False
    listens: ClassVar[bool] = False
    #: A file that this process opens, not a server: it has one writer at a time.
    embedded: ClassVar[bool] = False
    #: Added to the error when the database stays locked.
    contention_advice: ClassVar[str] = "Look for a long transaction that holds a lock."
    loans: ClassVar[Loans]
    #: Lists the triggers that this account can see.
    trigger_names: ClassVar[str]
    #: What an account needs to create one, and how a script for the database's own client says it.
    trigger_rights: ClassVar[str] = "the right to change the schema"
    trigger_script: ClassVar[str] = "{sql};"
    after_dropping_trigger: ClassVar[tuple[str, ...]] = ()

    # Templates, for `firm_core.sql` and for the primitives below.
    now: ClassVar[str]
    one_of: ClassVar[str]
    least: ClassVar[str] = "LEAST({values})"
    #: In an ORDER BY, it keeps PostgreSQL to the index that starts with this column.
    pinned_descending: ClassVar[str] = "{pinned} DESC, {column} DESC"
    unless_binary: ClassVar[str] = "{column}"
    select_first: ClassVar[str]
    skip_locked: ClassVar[str] = " FOR UPDATE SKIP LOCKED"
    for_update: ClassVar[str] = " FOR UPDATE"
    for_update_or_skip: ClassVar[str] = " FOR UPDATE SKIP LOCKED"
    delete_keyed: ClassVar[str] = "DELETE FROM {keyed}"
    if_absent: ClassVar[str] = "ON CONFLICT DO NOTHING"
    or_lock: ClassVar[str] = "ON CONFLICT DO NOTHING"
    or_replace: ClassVar[str] = "ON CONFLICT ({whole_key}) DO UPDATE SET {changes}"
    replacement: ClassVar[str] = "{name} = excluded.{name}"
    #: An embedded database needs none: see `firm_core.sequencer`.
    numbering: ClassVar[str]
    # Many rows come back as JSON, which is read in one call, where a driver would take one a field.
    packed_row: ClassVar[str] = "json_array({columns}) AS packed"
    packed_rows: ClassVar[str] = "{select}"

    @functools.cached_property
    def clock(self) -> Statement:
        return Statement(Template(f"SELECT {self.now}"))

    @abstractmethod
    def set_up(self, cursor: Cursor, stall_timeout: float, lock_timeout: float) -> None:
        """Check the server's version, and put a new connection of ours in autocommit.

        A server ends a transaction whose client is silent for `stall_timeout`, so that a frozen
        process cannot keep its locks, and a statement that has waited `lock_timeout` for one.
        """

    @abstractmethod
    def describe(self, tx: Transaction) -> Server: ...

    def socket_of(self, connection: Any) -> int:
        """The number of the socket that leads to the server."""
        return int(connection.fileno())

    def can_write_alone(self, cursor: Cursor) -> bool:
        """Whether our settings, such as the lock timeout, hold outside a transaction too."""
        return True

    def before_write(self, cursor: Cursor) -> None:
        """Called ahead of each write of ours, outside a transaction."""
        return

    @abstractmethod
    def begin(self, cursor: Cursor) -> None:
        """Start a write transaction in which each statement sees the latest commits."""

    @abstractmethod
    def classify(self, error: Exception) -> Trouble: ...

    @abstractmethod
    def identity(self, tx: Transaction, table: str) -> object:
        """A value that is equal for two connections if they see the same `table`."""

    def identity_from(self, url: sa.URL) -> object:
        """`identity`, if the URL alone decides it."""
        return None

    @abstractmethod
    def has_table(self, tx: Transaction, table: str) -> bool:
        """Ask the catalog: a failed query would abort a caller's PostgreSQL transaction."""

    @abstractmethod
    def migration_lock(self, tx: Transaction, name: str) -> AbstractContextManager[None]: ...

    def change_schema(self, tx: Transaction, sql: str) -> None:
        tx.script(sql)

    def change_if_allowed(self, tx: Transaction, statements: Sequence[str]) -> bool:
        """Returns False if the account may not. The transaction goes on either way."""
        try:
            for sql in statements:
                self.change_schema(tx, sql)
        except Exception as error:
            if self.classify(getattr(error, "orig", error)) is not Trouble.FORBIDDEN:
                raise
            return False
        return True

    def notify(self, cursor: Cursor, topic: str) -> None:
        """Tell listeners in other processes about a commit, where that takes a message."""
        return

    def listen(self, cursor: Cursor, topic: str) -> tuple[bool, float]:
        """Whether something may have been committed, and how long to wait before asking again."""
        raise NotImplementedError

    def pack(self, members: Collection[Key]) -> object:
        """The value of a `Members` parameter."""
        return as_json(list(members))

    def for_async_driver(self, sql: str, params: Any) -> tuple[str, Any]:
        """A statement as it goes to a caller's async connection."""
        return sql, params

    def insert(self, tx: Transaction, inserts: Inserts, params: Params) -> None:
        for statement in inserts.separately:
            tx.run(statement, params)

    def insert_alone(self, cursor: Cursor, inserts: Inserts, params: Params) -> None:
        """`insert` as a whole transaction of ours, in as few round trips as there can be."""
        self.begin(cursor)
        self.insert(cursor, inserts, params)
        cursor.script("COMMIT")

    def insert_if_absent(self, tx: Transaction, insert: InsertIfAbsent, params: Params) -> None:
        tx.run(portable.adding(self, insert), params)

    def upsert(self, tx: Transaction, upsert: Upsert, params: Params) -> None:
        tx.run(portable.adding(self, upsert), params)

    def insert_many(self, tx: Transaction, table: sa.Table, rows: Sequence[Row]) -> None:
        portable.insert_values(tx, table, rows)

    def upsert_many(self, tx: Transaction, table: sa.Table, rows: Sequence[Row]) -> None:
        self._insert_with(tx, table, rows, portable.on_conflict(self, table, self.or_replace))

    def insert_or_lock(self, tx: Transaction, table: sa.Table, rows: Sequence[Row]) -> None:
        self._insert_with(tx, table, rows, portable.on_conflict(self, table, self.or_lock))

    def move(self, tx: Transaction, move: Move, params: Params) -> Sequence[Row]:
        rows = self._unpacked(tx, portable.locking(self, move.rows, *move.result), params)
        if rows:
            locked = {**params, "keys": as_json([row[0] for row in rows])}
            for statement in portable.writes(self, move, False):
                tx.run(statement, locked)
        return rows

    def transfer(self, tx: Transaction, move: Move, params: Params) -> int:
        return [tx.run(statement, params) for statement in portable.writes(self, move, True)][-1]

    def number(self, tx: Transaction, number: Number, params: Params) -> None:
        tx.run(portable.numbering(self, number), params)

    def take(self, tx: Transaction, take: Take, params: Params) -> Sequence[Row]:
        return self._unpacked(tx, portable.locking(self, take, key_of(take.table)), params)

    def fetch(self, tx: Transaction, fetch: Fetch, params: Params) -> Sequence[Row]:
        if fetch.has_bytes:  # which JSON cannot hold
            return tx.rows(portable.fetching(self, fetch, False), params)
        return self._unpacked(tx, portable.fetching(self, fetch, True), params)

    def scan(self, tx: Transaction, scan: Scan, params: Params) -> Sequence[Row]:
        return self._unpacked(tx, portable.scanning(self, scan), params)

    def firsts(
        self, tx: Transaction, firsts: Firsts, counts: list[tuple[str, int]]
    ) -> Sequence[Row]:
        rows: list[Row] = []
        while counts:
            # Few sizes, so that few statements are compiled. The last is padded with empty reads.
            size = next(size for size in (1, 5, 25) if size >= min(len(counts), 25))
            params: dict[str, object] = {}
            for number, (value, count) in enumerate((counts[:size] + [("", 0)] * size)[:size]):
                params |= {f"value{number}": value, f"count{number}": count}
            rows += self._unpacked(tx, portable.firsts(self, firsts, size), params)
            counts = counts[size:]
        return rows

    def locking(self, rows: Take | Keyed, columns: object) -> Template:
        """The SELECT that locks `rows`."""
        if isinstance(rows, Take):
            sql = self.select_first + self.skip_locked
            parts = {"index": rows.index, "order": list(rows.order_by), "limit": LIMIT}
        else:
            sql = "SELECT {columns} FROM {keyed} AND {where}" + self.for_update
            parts = {"keyed": self.keyed(rows.table)}
        return Template(sql, table=rows.table, columns=columns, where=rows.where, **parts)

    def onward(self, columns: Sequence[Expression], start: Sequence[Expression]) -> Expression:
        return sa.tuple_(*columns) >= sa.tuple_(*start)

    def keyed(self, table: sa.Table) -> Template:
        """`table WHERE its key is in :keys`, in a form that touches no other row."""
        key = key_of(table)
        condition = Template(self.one_of, column=key, members=KEYS, kind=kind_of(key))
        return Template("{table} WHERE {condition}", table=table, condition=condition)

    def _insert_with(
        self, tx: Transaction, table: sa.Table, rows: Sequence[Row], ending: str
    ) -> None:
        portable.insert_values(tx, table, rows, ending)

    def _unpacked(self, tx: Transaction, statement: Statement, params: Params) -> Sequence[Row]:
        pieces = [piece for (piece,) in tx.rows(statement, params) if piece]
        rows: list[Row] = msgspec.json.decode(f"[{','.join(pieces)}]")
        return rows


def driver_for(dialect: Dialect, compiler: sa.Dialect, paramstyle: str | None = None) -> Driver:
    """One `Driver` for all the engines that write SQL alike, so that they share compilations."""
    kind: Any = type(compiler)
    return _driver(dialect, kind, paramstyle or compiler.paramstyle)


@functools.cache
def _driver(dialect: Dialect, compiler: Any, paramstyle: str) -> Driver:
    return Driver(compiler(paramstyle=paramstyle), dialect.pack, dialect.now)


def require_version(product: str, found: str, oldest: tuple[int, ...]) -> None:
    if tuple(map(int, re.findall(r"\d+", found)[: len(oldest)])) < oldest:
        raise UnsupportedServer(
            f"{product} {found} is too old: firm needs {'.'.join(map(str, oldest))} or later"
        )
