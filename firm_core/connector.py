"""Opens connections of our own, from a URL or with the settings of the user's engine."""

import os
import select
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from firm_core.dialects import dialect_named
from firm_core.dialects.base import driver_for
from firm_core.errors import ConfigurationError
from firm_core.frameworks import Framework
from firm_core.transactions import Cursor
from firm_core.urls import Location, locate, open_engine, shown
lazy from firm_core.dialects.libpq import LibpqCursor

Target = str | sa.URL | os.PathLike[str] | sa.Engine | Framework | None

_CAN_POLL = hasattr(select, "poll")
_connect_args: weakref.WeakKeyDictionary[sa.Dialect, dict[str, Any]] = weakref.WeakKeyDictionary()


class Connector:
    """The connections never come from, or go back to, the user's pool.

    So we can set them up as our guarantees need without changing theirs, and a job that uses up
    their pool cannot starve a heartbeat.
    """

    def __init__(
        self, target: Target | Location, stall_timeout: float, lock_timeout: float = 5
    ) -> None:
        if isinstance(target, Framework):
            target = target.locate()
        self.users_engine = target if isinstance(target, sa.Engine) else None
        self.location: Location | None = None
        if isinstance(target, sa.Engine):
            self.url, self.source = target.url, "an engine"
            _check(target)
            if not sa.event.contains(target, "do_connect", _remember):
                sa.event.listen(target, "do_connect", _remember)
        elif hasattr(target, "sync_engine"):
            raise ConfigurationError(
                "Workers need a sync driver, so pass the URL in place of the AsyncEngine. "
                "Its connections and sessions still work as conn=."
            )
        else:
            self.location = target if isinstance(target, Location) else locate(target)
            self.url, self.source = self.location.url, self.location.source
        self.dialect = dialect_named(self.url.get_backend_name())
        self.shown = shown(self.url)
        self.stall_timeout = stall_timeout
        self._lock_timeout = lock_timeout
        self._engine = self.users_engine
        self.forked()

    def forked(self) -> None:
        self._lock = threading.Lock()
        self._pool: sa.Pool | None = None

    @property
    def engine(self) -> sa.Engine:
        if self._engine is None:
            assert self.location is not None
            self._engine = open_engine(self.location)
        return self._engine

    def is_drivers(self, error: BaseException) -> bool:
        """Whether the database or its driver raised `error`, rather than Python code."""
        return self._engine is not None and isinstance(
            error, self._engine.dialect.loaded_dbapi.Error
        )

    def open(self) -> Cursor:
        compiler = self.engine.dialect
        with self._lock:
            # A copy of the pool has the same way of connecting, and the same listeners.
            self._pool = pool = self._pool or self.engine.pool.recreate()
        try:
            pooled = pool.connect()
        except sa.exc.DBAPIError as error:
            raise error.orig or error from None
        connection: Any = pooled.dbapi_connection
        pooled.detach()
        kind, paramstyle = _cursor_for(compiler, connection)
        driver = driver_for(self.dialect, compiler, paramstyle)
        cursor = kind(self.dialect, driver, connection, connection.cursor())
        try:
            self.dialect.set_up(cursor, self.stall_timeout, self._lock_timeout)
        except BaseException:
            close(cursor)
            raise
        return cursor

    def recipe(self) -> Callable[[], Target | Location]:
        """A way to reach this database from another process. It may still fail to pickle."""
        if self.location is not None:
            return partial(_same, self.location)
        if self.engine.dialect not in _connect_args:
            # An engine shows its arguments only as it connects, which need not succeed.
            with suppress(Exception):
                close(self.open())
        args = _connect_args.get(self.engine.dialect)
        if args is None:
            raise TypeError("the engine connects through a function of its own")
        return partial(sa.create_engine, self.url, connect_args=args)


def close(cursor: Cursor) -> None:
    # A connection that has already failed may fail again here, and is gone either way.
    with suppress(Exception):
        cursor.connection.close()
    if "line" in vars(cursor):
        cursor.line.close()


def _cursor_for(compiler: sa.Dialect, connection: Any) -> tuple[type[Cursor], str]:
    """The class, and the way it marks parameters, which is always by position."""
    if compiler.driver == "psycopg" and connection.info.encoding == "utf-8" and _CAN_POLL:
        return LibpqCursor, "numeric_dollar"
    return Cursor, "qmark" if compiler.driver == "pysqlite" else "format"


def _same(location: Location) -> Location:
    return location


def _check(engine: sa.Engine) -> None:
    drivers = dialect_named(engine.dialect.name).drivers
    if engine.dialect.driver not in drivers or engine.dialect.is_async:
        raise ConfigurationError(
            f"firm runs on the sync drivers {' and '.join(drivers)}, and this engine does not. "
            "Pass a URL in its place; its connections still work as conn=."
        )


def _remember(dialect: sa.Dialect, record: object, args: object, params: dict[str, Any]) -> None:
    # psycopg's `context` holds type adapters that SQLAlchemy makes anew for each engine.
    _connect_args[dialect] = {name: value for name, value in params.items() if name != "context"}
