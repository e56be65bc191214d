"""psycopg through its `pq` module, because its cursor doubles the time of a short statement."""

import select
import struct
from collections.abc import Callable
from time import perf_counter
from typing import Any

from psycopg import OperationalError, errors, pq
from psycopg.adapt import Transformer

from firm_core.dialects.base import Dialect
from firm_core.statements import Driver, Row, Statement
from firm_core.transactions import Cursor

_MOST_PREPARED = 200
#: A statement with more has a row count in its text, and its plan takes a megabyte of the server.
_MOST_PARAMETERS = 50
#: How long a look-up polls for its reply before it sleeps. One that is late makes the next sleep
#: at once, so a distant or busy server costs that time only once in `_MOST_SLEEPS`.
_AWAKE = 60e-6
_MOST_SLEEPS = 1000
_BINARY = 1
_BOTH_BINARY = [_BINARY, _BINARY]
_FAILED = pq.ExecStatus.FATAL_ERROR.value
_as_bigint = struct.Struct(">q").pack
_SENT_AS_THEY_ARE = (str, bytes)
_ENCODERS: dict[type, Callable[[Any], bytes | None]] = {
    int: b"%d".__mod__,
    str: str.encode,
    bytes: bytes,
    type(None): lambda none: None,
}


def _encode(value: object) -> bytes | None:
    """For a subclass, such as an enum."""
    for kind, encode in _ENCODERS.items():
        if isinstance(value, kind):
            return encode(value)
    raise TypeError(f"A statement cannot take a {type(value).__name__}.")


class _Result:
    __slots__ = ("_loader", "_result")

    def __init__(self, result: Any, loader: Any) -> None:
        self._result = result
        self._loader = loader

    @property
    def rowcount(self) -> int:
        count: int = self._result.command_tuples
        return count

    def fetchall(self) -> list[Row]:
        self._loader.set_pgresult(self._result)
        rows: list[Row] = self._loader.load_rows(0, self._result.ntuples, tuple)
        self._loader.set_pgresult(None)  # or an idle connection would hold on to it
        return rows


class LibpqCursor(Cursor):
    """Its statements have `$1` for a parameter, which is an integer, text, bytes or None."""

    def __init__(self, dialect: Dialect, driver: Driver, connection: Any, cursor: Any) -> None:
        super().__init__(dialect, driver, connection, cursor)
        self._pq = self.connection.pgconn
        self._loader = Transformer(self.connection)
        self._names: dict[str, bytes] = {}
        self._sleeps_left = self._backoff = 0
        self._readable = select.poll()
        self._readable.register(self._pq.socket, select.POLLIN)

    def execute(self, sql: str, params: Any) -> _Result:
        # Binary text is as it is, so a NUL is refused by the server and not cut off by libpq.
        formats = [isinstance(value, _SENT_AS_THEY_ARE) for value in params]
        values = [_ENCODERS.get(type(value), _encode)(value) for value in params]
        if name := self._names.get(sql) or (len(params) <= _MOST_PARAMETERS and self._prepare(sql)):
            self._pq.send_query_prepared(name, values, formats, _BINARY)
        else:
            self._pq.send_query_params(sql.encode(), values, None, formats, _BINARY)
        return _Result(self._reply(None), self._loader)

    def look_up(self, statement: Statement, key: int, check: bytes, within: float) -> Any:
        if not (name := self._names.get(statement.compiled(self.driver).sql)):
            return super().look_up(statement, key, check, within)
        self._pq.send_query_prepared(name, [_as_bigint(key), check], _BOTH_BINARY, _BINARY)
        if self._sleeps_left:
            self._sleeps_left -= 1
        else:
            self._stay_awake()
        result = self._reply(within * 1100)
        return result.get_value(0, 0) if result.ntuples else None

    def _stay_awake(self) -> None:
        """A server on this machine answers in not much more time than it takes to wake up again."""
        until, poll = perf_counter() + _AWAKE, self._readable.poll
        while not poll(0):
            if perf_counter() > until:
                self._sleeps_left = self._backoff = min(4 * self._backoff + 1, _MOST_SLEEPS)
                return
        self._backoff = 0

    def _prepare(self, sql: str) -> bytes | None:
        if self.notes["pooled"] or len(self._names) >= _MOST_PREPARED:
            return None
        name = b"firm_%d" % len(self._names)
        self._pq.send_prepare(name, sql.encode())
        self._reply(None)
        self._names[sql] = name
        return name

    def _reply(self, milliseconds: float | None) -> Any:
        """Waits in `poll`, so that signals are heard and gevent can switch."""
        connection = self._pq
        while connection.flush():
            writable = select.poll()
            writable.register(connection.socket, select.POLLOUT)
            writable.poll(milliseconds)
        last = None
        while self._readable.poll(milliseconds):
            connection.consume_input()
            while not connection.is_busy():
                if (result := connection.get_result()) is None:
                    return last
                if result.status == _FAILED:  # it may come second, from the commit
                    raise errors.error_from_result(result)
                last = result
        raise OperationalError("it did not answer in time")
