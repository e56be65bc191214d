"""A transaction of ours that the user's code writes in, and cannot end."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol

import sqlalchemy as sa

from firm_core.errors import ConfigurationError
from firm_core.lending import Connection, Lender
from firm_core.offloading import Offloader
from firm_core.owned import Mode


class Borrower(Protocol):
    def heed(self) -> None:
        """Raise if it is not to go on."""

    def write_last(self, conn: Connection) -> None: ...

    def committed(self) -> None: ...


class AsyncConnection:
    """A `Connection` on a thread of its own, so it needs no async driver. It works as `conn=`."""

    def __init__(self, conn: Connection, thread: Offloader) -> None:
        self._conn = conn
        self._thread = thread

    async def run_sync[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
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
    """For `with` or `async with`. What the block wrote commits with `write_last`, or neither."""

    def __init__(self, lender: Lender, borrower: Borrower) -> None:
        self._lender = lender
        self._loans = lender.connector.dialect.loans
        self._borrower = borrower
        self._stack = ExitStack()
        self._lock = threading.RLock()
        #: While it is open: the driver's connection, and what the server knows it by.
        self._open: tuple[Any, object] | None = None
        self._may_commit = self._is_aborted = False

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def abort(self) -> None:
        """From another thread: end its statement, and free its locks, whatever the block does."""
        with self._lock, suppress(Exception):  # it then ends when the block does
            if self._open:
                self._is_aborted = True
                self._loans.abort(*self._open, self._run_aside)

    def __enter__(self) -> Connection:
        return self._stack.enter_context(self._transaction())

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
                if isinstance(error[1], asyncio.CancelledError):
                    await asyncio.to_thread(self.abort)
                await self._thread(self.__exit__, *error)
            except BaseException as raised:
                return raised
            finally:
                self._thread.close(wait=False)
            return None

        # A cancellation must not leave it open.
        if raised := await asyncio.shield(end()):
            raise raised

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        loans = self._loans
        with self._lender.connection(self._borrower.heed) as conn, self._opened(conn):
            transaction = conn.get_transaction()
            sa.event.listen(conn, "commit", self._guard_commit)
            if loans.commits_implicitly:
                sa.event.listen(conn, "before_cursor_execute", self._guard_statement)
            yield conn
            if not (transaction and transaction.is_active and loans.is_whole(conn)):
                raise ConfigurationError(
                    f"The transaction was rolled back inside its block. {_ADVICE} "
                    "Let a database error leave the block, or catch it round a savepoint."
                )
            # From here on it holds a lock of ours, which a frozen process must not keep.
            with loans.limiting_silence(conn, self._lender.connector.stall_timeout):
                self._borrower.write_last(conn)
                self._may_commit = True
                loans.commit(conn)
                self._borrower.committed()

    @contextmanager
    def _opened(self, conn: Connection) -> Iterator[None]:
        self._open = conn.connection.dbapi_connection, self._loans.mark(conn)
        try:
            yield
        finally:
            with self._lock:  # so that no abort can reach the connection's next user
                self._open = None
            if self._is_aborted:
                conn.invalidate()

    def _guard_commit(self, conn: Connection) -> None:
        if not self._may_commit:
            conn.invalidate()  # after an error here, SQLAlchemy would not roll back
            raise ConfigurationError(_ADVICE)

    def _guard_statement(self, conn: Connection, cursor: Any, sql: str, *rest: Any) -> None:
        if (pattern := self._loans.commits_implicitly) and (found := pattern.match(sql)):
            raise ConfigurationError(
                f"On this database, {found[1]} would commit the transaction. Run it outside."
            )

    def _run_aside(self, sql: str) -> None:
        self._lender.owned.run(lambda tx: tx.script(sql), Mode.READ, within=1)


_ADVICE = "Do not end this transaction yourself: it commits at the end of its block."
