"""Our connections: opened when needed, reused most recent first, and closed before a fork."""

import queue
import threading
import time
import weakref
from concurrent.futures import Future, wait
from contextlib import suppress

from firm_core import forking
from firm_core.chores import start_thread
from firm_core.connector import Connector, close
from firm_core.errors import DatabaseUnavailable
from firm_core.transactions import Cursor


class Pool:
    def __init__(self, connector: Connector, size: int, timeout: float) -> None:
        self.size = size
        self._connector = connector
        self._timeout = timeout
        self._idle: list[Cursor] = []
        self._reset()
        forking.watch(self)
        weakref.finalize(self, _close_all, self._idle)

    def _reset(self) -> None:
        # A SimpleQueue of permits is a semaphore that costs a tenth of threading's.
        self._permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._give(self.size)
        self._gate = threading.Lock()
        self._withheld = 0

    def _give(self, permits: int) -> None:
        for _ in range(permits):
            self._permits.put(None)

    def grow_to(self, size: int) -> None:
        with self._gate:
            self._give(size - self.size)
            self.size = max(size, self.size)

    def acquire(self, within: float | None = None) -> Cursor:
        """With `within`, neither a free place nor a new connection is awaited for longer."""
        if self._gate.locked():
            with self._gate:
                pass
        try:
            self._permits.get(True, within or self._timeout)
        except queue.Empty:
            raise DatabaseUnavailable(
                f"All {self.size} connections to {self._connector.shown} stayed busy for "
                f"{within or self._timeout:g} s. Check the database's load, or raise pool_size."
            ) from None
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            if within is None or self._connector.dialect.embedded:
                return self._connector.open()
            return self._open_within(within)
        except BaseException:
            self._permits.put(None)
            raise

    def acquire_idle(self) -> Cursor | None:
        """A connection that is ready this instant, if there is one."""
        if not self._idle or self._gate.locked():
            return None
        try:
            self._permits.get_nowait()
            return self._idle.pop()
        except IndexError:
            self._permits.put(None)
        except queue.Empty:
            pass
        return None

    def _open_within(self, seconds: float) -> Cursor:
        """The drivers' own timeouts are whole seconds, and not all of them cover the login."""
        opening: Future[Cursor] = Future()

        def connect() -> None:
            try:
                opening.set_result(self._connector.open())
            except Exception as error:
                opening.set_exception(error)

        if not start_thread("connect", connect):
            return self._connector.open()
        done = False
        try:
            done = bool(wait([opening], seconds).done)
        finally:
            if not done:
                opening.add_done_callback(self._keep_for_next_call)
        if not done:
            raise DatabaseUnavailable(f"{self._connector.shown} did not answer in {seconds:g} s.")
        return opening.result()

    def _keep_for_next_call(self, opening: Future[Cursor]) -> None:
        """An attempt that we gave up on holds no permit, as it may never end."""
        if not opening.exception():
            with self._gate:
                if self._idle:
                    close(opening.result())
                else:
                    self._idle.append(opening.result())

    def release(self, cursor: Cursor) -> None:
        self._idle.append(cursor)
        self._permits.put(None)

    def discard(self, cursor: Cursor) -> None:
        """Close a connection whose state is unknown. The server rolls back what it had open."""
        close(cursor)
        self._permits.put(None)

    def close_idle(self) -> None:
        _close_all(self._idle)

    def before_fork(self) -> None:
        self._gate.acquire()
        deadline = time.monotonic() + self._timeout
        with suppress(queue.Empty):
            while self._withheld < self.size:
                self._permits.get(timeout=max(0, deadline - time.monotonic()))
                self._withheld += 1
        self.close_idle()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._connector.forked()
            self._reset()
        else:
            self._give(self._withheld)
            self._withheld = 0
            self._gate.release()


def _close_all(idle: list[Cursor]) -> None:
    with suppress(IndexError):
        while True:
            close(idle.pop())
