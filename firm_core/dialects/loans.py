"""What each database needs round a transaction that is lent to the user's code."""

import math
import re
import socket
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, ClassVar

import sqlalchemy as sa

#: Runs a statement on another connection.
Aside = Callable[[str], None]


class Loans(ABC):
    """`driver` is the driver's own connection."""

    #: Matches a statement that commits the open transaction, and captures its verb.
    commits_implicitly: ClassVar[re.Pattern[str] | None] = None

    def begin(self, conn: sa.Connection) -> None:
        """Start a real transaction, even if the engine is set to autocommit."""
        driver: Any = conn.connection.dbapi_connection
        if getattr(driver, "get_autocommit", lambda: driver.autocommit)():
            conn.execution_options(isolation_level="READ COMMITTED")
        conn.begin()

    def mark(self, conn: sa.Connection) -> object:
        """Prepare for `is_whole`, and return what `abort` needs."""
        conn.exec_driver_sql("SAVEPOINT firm_lent")
        return None

    def is_whole(self, conn: sa.Connection) -> bool:
        """False if the database has rolled it back, and gone on as if nothing had happened."""
        try:
            conn.exec_driver_sql("RELEASE SAVEPOINT firm_lent")
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            return False
        return True

    @abstractmethod
    def abort(self, driver: Any, mark: object, aside: Aside) -> None:
        """Is called from another thread."""

    def limiting_silence(self, conn: sa.Connection, seconds: float) -> AbstractContextManager[None]:
        """In here, the server ends the transaction if its client is silent for so long."""
        return nullcontext()

    def commit(self, conn: sa.Connection) -> None:
        conn.commit()

    def end(self, driver: Any) -> None:
        """Undo what SQLAlchemy does not know of, however the transaction has ended."""
        return


class PostgreSQLLoans(Loans):
    def mark(self, conn: sa.Connection) -> object:
        return None

    def is_whole(self, conn: sa.Connection) -> bool:
        return True  # after an error, it refuses our last write

    def abort(self, driver: Any, mark: object, aside: Aside) -> None:
        driver.cancel()
        with socket.socket(fileno=socket.dup(driver.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def limiting_silence(self, conn: sa.Connection, seconds: float) -> Iterator[None]:
        limit = math.ceil(seconds * 1000)
        conn.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {limit}")
        yield


class MySQLLoans(Loans):
    commits_implicitly = re.compile(
        r"\s*(ALTER|ANALYZE|BEGIN(?!\s+NOT)|COMMIT|CREATE|DROP|GRANT|LOCK|OPTIMIZE|RENAME|REVOKE"
        r"|START|TRUNCATE)\b(?!\s+TEMPORARY)",
        re.IGNORECASE,
    )

    def mark(self, conn: sa.Connection) -> object:
        super().mark(conn)
        return conn.exec_driver_sql("SELECT CONNECTION_ID()").scalar()

    def abort(self, driver: Any, mark: object, aside: Aside) -> None:
        aside(f"KILL CONNECTION {mark}")

    @contextmanager
    def limiting_silence(self, conn: sa.Connection, seconds: float) -> Iterator[None]:
        conn.exec_driver_sql(
            f"SET @firm_wait = @@session.wait_timeout, wait_timeout = {math.ceil(seconds)}"
        )
        try:
            yield
        finally:
            if not conn.invalidated:
                conn.exec_driver_sql("SET wait_timeout = @firm_wait")


class SQLiteLoans(Loans):
    """With `autocommit=True`, the driver's own commit and rollback do nothing."""

    def begin(self, conn: sa.Connection) -> None:
        # A transaction that reads first would fail at its first write, without waiting.
        if not conn.in_transaction():
            conn.begin()
        driver: Any = conn.connection.dbapi_connection
        if driver.in_transaction:  # the engine's own way of beginning
            driver.execute("ROLLBACK")
        driver.execute("BEGIN IMMEDIATE")

    def abort(self, driver: Any, mark: object, aside: Aside) -> None:
        driver.interrupt()

    def commit(self, conn: sa.Connection) -> None:
        driver: Any = conn.connection.dbapi_connection
        conn.commit()
        if driver.autocommit is True:
            driver.execute("COMMIT")

    def end(self, driver: Any) -> None:
        with suppress(sqlite3.ProgrammingError):  # it has been closed
            if driver.autocommit is True and driver.in_transaction:
                driver.execute("ROLLBACK")
            driver.rollback()
