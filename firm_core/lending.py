"""SQLAlchemy connections for transactions of ours in which the user's code writes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import sqlalchemy as sa

from firm_core import forking
from firm_core.connector import Connector
from firm_core.owned import OwnedTransactions
from firm_core.pool import Pool

Connection = sa.Connection


class Lender:
    """Lends from the user's own engine if they gave one, so that its events and options hold.

    Never from our pool, whose connections are tuned to our statements alone.
    """

    def __init__(self, connector: Connector, pool: Pool, owned: OwnedTransactions) -> None:
        self.connector = connector
        self._pool = pool
        self.owned = owned
        self._made: sa.Engine | None = None
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def connection(self, heed: Callable[[], None]) -> Iterator[Connection]:
        """In a transaction. It waits as long as other jobs hold them all, unless `heed` raises."""
        loans = self.connector.dialect.loans
        with (
            self._checked_out(heed) as conn,
            self.owned.lent_turn(partial(loans.begin, conn), heed),
        ):
            driver = conn.connection.dbapi_connection
            try:
                yield conn
            finally:
                loans.end(driver)

    def _checked_out(self, heed: Callable[[], None]) -> Connection:
        while True:
            try:
                return self._engine().connect()
            except sa.exc.TimeoutError:
                heed()

    def close(self) -> None:
        if self._made:
            self._made.dispose()

    def _engine(self) -> sa.Engine:
        with self._lock:
            if not (self.connector.users_engine or self._made):
                self._made = sa.create_engine(
                    self.connector.url.set(query={}),
                    creator=self._connect,
                    pool_size=self._pool.size,
                    max_overflow=0,
                    pool_timeout=1,
                    pool_pre_ping=True,
                    pool_use_lifo=True,
                )
                forking.watch_engine(self._made)
            return self._made or self.connector.engine

    def _connect(self) -> Any:
        pooled = self.connector.engine.raw_connection()
        connection: Any = pooled.dbapi_connection
        pooled.detach()
        if hasattr(connection, "prepare_threshold"):
            connection.prepare_threshold = None  # there may be a pooler in between
        return connection
