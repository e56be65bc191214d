"""The caller's transaction, given as `conn=`. We never commit, roll back, close or retry it."""

import asyncio
import functools
import sys
import weakref
from collections.abc import Awaitable, Callable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
lazy from asgiref.sync import sync_to_async
lazy from django.db import transaction

from firm_core.dialects import dialect_named
from firm_core.dialects.base import driver_for
from firm_core.errors import WrongConnection
from firm_core.statements import Row
from firm_core.transactions import Cursor, Transaction

#: A SQLAlchemy `Connection`, `Session` or `scoped_session`, one of their async forms, or a Django
#: connection. It is `Any` because Django and SQLAlchemy's asyncio extension are optional.
Conn = Any

_DJANGO_DRIVERS = {
    "sqlite": ("sqlite+pysqlite", "qmark"),
    "postgresql": ("postgresql+psycopg", "pyformat"),
    "mysql": ("mysql+mysqldb", "format"),
}
_django_notes: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Loan:
    tx: Transaction
    #: Lasts as long as the connection to the database does.
    notes: MutableMapping[Any, Any]
    #: Registers a function for when the caller commits.
    on_commit: Callable[[Callable[[], None]], None]
    engine: sa.Engine | None = None


class _Unshown(str):
    """SQLAlchemy puts the `repr` of each parameter into its log and its errors."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<{len(self):,} characters>"


def _unshown(params: Any) -> Any:
    """Our JSON holds the users' data, credentials included."""

    def hide(value: object) -> object:
        return _Unshown(value) if type(value) is str and value[:1] in ("[", "{") else value

    if isinstance(params, dict):
        return {name: hide(value) for name, value in params.items()}
    return tuple(map(hide, params))


class _Alchemy(Transaction):
    """Goes through SQLAlchemy, so that its autobegin, events and errors work as usual."""

    def __init__(self, connection: sa.Connection) -> None:
        compiler = connection.dialect
        dialect = dialect_named(compiler.name)
        super().__init__(dialect, driver_for(dialect, compiler))
        self._connection = connection

    def execute(self, sql: str, params: Any) -> Any:
        if self.driver.compiler.is_async:
            sql, params = self.dialect.for_async_driver(sql, params)
        return self._connection.exec_driver_sql(sql, _unshown(params))

    def script(self, sql: str) -> list[Row]:
        result = self._connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return [tuple(row) for row in result] if result.returns_rows else []

    def on_commit(self, callback: Callable[[], None]) -> None:
        listening = self._connection.__dict__.setdefault("_firm_on_commit", set())
        if callback not in listening:
            listening.add(callback)
            sa.event.listen(self._connection, "commit", lambda _: callback())


def resolve(conn: Conn) -> Conn:
    """The session that a scoped session stands for, in this thread or task."""
    return conn() if hasattr(conn, "session_factory") else conn


def is_async(conn: Conn) -> bool:
    return hasattr(conn, "run_sync")


def is_in_a_test_case(conn: Conn) -> bool:
    """Of a Django connection."""
    return any(block._from_testcase for block in conn.atomic_blocks)


def borrow(conn: Conn) -> AbstractContextManager[Loan]:
    if is_async(conn):
        raise WrongConnection(
            f"conn= is an {type(conn).__name__}, so await the async twin of this call, "
            "which has an `a` before its name, such as `aenqueue` or `aset`."
        )
    orm = sys.modules.get("sqlalchemy.orm")  # not worth importing for those who do not use it
    if orm and isinstance(conn, orm.Session):
        conn = _connection_of(conn)
    if isinstance(conn, sa.Connection):
        tx = _Alchemy(conn)
        return nullcontext(Loan(tx, conn.info, tx.on_commit, conn.engine))
    if hasattr(conn, "in_atomic_block"):
        return _borrow_from_django(conn)
    raise WrongConnection(
        "conn= takes a SQLAlchemy Connection, Session or scoped_session, their async forms, "
        f"or a Django connection, not {type(conn).__name__}."
    )


async def call_with[T](
    conn: Conn, function: Callable[[Conn], T], offload: Callable[..., Awaitable[T]]
) -> T:
    """Call `function` with the sync form of `conn`, where that does not block the event loop."""
    result: T
    if is_async(conn):
        result = await conn.run_sync(function)
    elif hasattr(conn, "in_atomic_block"):
        result = await sync_to_async(function)(conn)
    else:
        call = asyncio.ensure_future(offload(function, conn))
        try:
            result = await asyncio.shield(call)
        except asyncio.CancelledError:
            # A thread cannot be cancelled, and must not go on writing after the caller's rollback.
            await asyncio.gather(call, return_exceptions=True)
            raise
    return result


def beside(conn: Conn, call: Callable[[], None], offload: Callable[..., Awaitable[None]]) -> None:
    """Make a blocking call. Within an async session's flush, the event loop goes on meanwhile."""
    if isinstance(conn, sa.Connection) and conn.dialect.is_async:
        sa.util.await_only(offload(call))
    else:
        call()


def _connection_of(session: Any) -> Any:
    try:
        return session.connection()
    except sa.exc.UnboundExecutionError:
        raise WrongConnection(
            "This session has no default engine. Pass the connection that holds your "
            "transaction: conn=session.connection(bind_arguments={'mapper': YourModel})."
        ) from None


@functools.cache
def _django_compiler(vendor: str) -> sa.Dialect:
    drivername, paramstyle = _DJANGO_DRIVERS[vendor]
    kind: Any = sa.URL.create(drivername).get_dialect()
    compiler: sa.Dialect = kind(paramstyle=paramstyle)
    return compiler


@contextmanager
def _borrow_from_django(conn: Any) -> Iterator[Loan]:
    dialect = dialect_named(conn.vendor)
    driver = driver_for(dialect, _django_compiler(conn.vendor))
    # Outside atomic() each statement would commit alone.
    is_alone = not conn.in_atomic_block and conn.get_autocommit()
    atomic = transaction.atomic(using=conn.alias) if is_alone else nullcontext()
    # `cursor` connects, and refuses another thread. A test's async code has to come from one.
    is_tests = is_in_a_test_case(conn)
    with atomic, nullcontext() if is_tests else conn.cursor(), conn.wrap_database_errors:
        conn.validate_no_broken_transaction()
        notes = _django_notes.setdefault(conn.ops.connection, {})  # `conn` may be a proxy
        if notes.get("connection") is not conn.connection:
            notes.clear()
            notes["connection"] = conn.connection
        cursor = conn.connection.cursor()  # Django's own would rewrite SQLite's placeholders
        try:
            on_commit = conn.on_commit if conn.in_atomic_block else lambda callback: None
            yield Loan(Cursor(dialect, driver, conn.connection, cursor), notes, on_commit)
        finally:
            cursor.close()
