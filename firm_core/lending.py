"""Transactions of ours in which the user's code writes, on a SQLAlchemy connection."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

import sqlalchemy as sa

from firm_core import forking
from firm_core.connector import Connector
from firm_core.errors import ConfigurationError
from firm_core.offloading import Offloader
from firm_core.owned import OwnedTransactions
from firm_core.pool import Pool

T = TypeVar("T")

Connection = sa.Connection


class Lender:
    """Lends from the user's own engine if they gave one, so that its events and options hold.

    Never from our pool, whose connections are tuned to our statements alone.
    """

    def __init__(self, connector: Connector, pool: Pool, owned: OwnedTransactions) -> None:
        self._connector = connector
        self._pool = pool
        self._owned = owned
        self._made: sa.Engine | None = None
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def transaction(
        self, last_write: Callable[[Connection], None], committed: Callable[[], None]
    ) -> Iterator[Connection]:
        """Commits what the block wrote together with `last_write`, or neither."""
        dialect = self._connector.dialect
        with self._engine().connect() as conn, ExitStack() as stack:
            stack.enter_context(self._owned.lent_turn(lambda: dialect.begin_lent(conn)))
            transaction = conn.get_transaction()
            stack.callback(dialect.end_lent, conn.connection.dbapi_connection)
            may_commit = False

            @sa.event.listens_for(conn, "commit")
            def guard(conn: Connection) -> None:
                if not may_commit:
                    conn.invalidate()  # after an error here, SQLAlchemy would not roll back
                    raise _ended_early("commit")

            yield conn
            if transaction is None or not transaction.is_active:
                raise _ended_early("roll back")
            # From here on it holds a lock of ours, which a frozen process must not keep.
            with dialect.limiting_silence(conn, self._connector.stall_timeout):
                last_write(conn)
                may_commit = True
                dialect.commit_lent(conn)
                committed()

    def close(self) -> None:
        if self._made:
            self._made.dispose()

    def _engine(self) -> sa.Engine:
        with self._lock:
            if not (self._connector.users_engine or self._made):
                self._made = sa.create_engine(
                    self._connector.url.set(query={}),
                    creator=self._connect,
                    pool_size=self._pool.size,
                    max_overflow=0,
                    pool_pre_ping=True,
                    pool_use_lifo=True,
                )
                forking.watch_engine(self._made)
            return self._made or self._connector.engine

    def _connect(self) -> Any:
        pooled = self._connector.engine.raw_connection()
        connection: Any = pooled.dbapi_connection
        pooled.detach()
        if hasattr(connection, "prepare_threshold"):
            connection.prepare_threshold = None  # there may be a pooler in between
        return connection


class AsyncConnection:
    """A `Connection` on a thread of its own, so it needs no async driver. It works as `conn=`."""

    def __init__(self, conn: Connection, thread: Offloader) -> None:
        self._conn = conn
        self._thread = thread

    async def run_sync(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call `function` with the `Connection`, then the other arguments."""
        return await self._thread(function, self._conn, *args, **kwargs)

    async def execute(self, statement: sa.Executable, parameters: Any = None) -> Any:
        """The result, with all its rows fetched."""

        def execute(conn: Connection) -> Any:
            result = conn.execute(statement, parameters)
            returns = result.returns_rows and not result.is_insert
            return result.freeze()() if returns else result

        return await self.run_sync(execute)

    async def scalar(self, statement: sa.Executable, parameters: Any = None) -> Any:
        return (await self.execute(statement, parameters)).scalar()

    async def scalars(self, statement: sa.Executable, parameters: Any = None) -> Any:
        return (await self.execute(statement, parameters)).scalars()


class Lent:
    """One such transaction, for `with` or `async with`."""

    def __init__(self, transaction: AbstractContextManager[Connection]) -> None:
        self._transaction = transaction
        self._stack = ExitStack()

    def __enter__(self) -> Connection:
        return self._stack.enter_context(self._transaction)

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    async def __aenter__(self) -> AsyncConnection:
        # Not a shared thread: those could all be waiting for the lock that this one holds.
        self._thread = Offloader(1)
        try:
            return AsyncConnection(await self._thread(self.__enter__), self._thread)
        except BaseException as error:
            await self.__aexit__(type(error), error, error.__traceback__)
            raise

    async def __aexit__(self, *error: Any) -> None:
        async def end() -> BaseException | None:
            try:
                await self._thread(self.__exit__, *error)
            except BaseException as raised:
                return raised
            finally:
                self._thread.close(wait=False)
            return None

        # A cancellation must not leave it open.
        if raised := await asyncio.shield(end()):
            raise raised


def _ended_early(verb: str) -> ConfigurationError:
    return ConfigurationError(
        f"Do not {verb} this transaction yourself. It commits at the end of its block, "
        "and rolls back if the block raises."
    )
