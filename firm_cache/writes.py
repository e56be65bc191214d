"""Keeps writes that are waiting for locks from taking the connections that reads need."""

import queue
import time
from collections.abc import Callable, Hashable

from firm_core import forking
from firm_core.errors import DatabaseUnavailable


class Writes:
    """One kind of write to one database, which may hold three quarters of its connections."""

    def __init__(self, pool_size: int, timeout: float, shown: str) -> None:
        self._most = max(1, pool_size * 3 // 4)
        self._timeout = timeout
        self.shown = shown
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._places: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(self._most):
            self._places.put(None)
        #: Up to two subjects of the writes that have timed out since one went through.
        self._stuck: set[Hashable] = set()

    def run[T](self, write: Callable[[], T], subject: Hashable = None) -> T:
        places, started = self._places, time.monotonic()
        try:
            places.get(True, self._timeout)
        except queue.Empty:
            self._timed_out(subject)
            raise self.refusal() from None
        try:
            result = write()
        except DatabaseUnavailable:
            if time.monotonic() - started >= self._timeout:
                self._timed_out(subject)
            raise
        finally:
            places.put(None)
        self._stuck.clear()
        return result

    def is_stuck(self, subject: Hashable = None) -> bool:
        """Whether the last writes about this subject, or about several, have timed out."""
        return subject in self._stuck or len(self._stuck) > 1

    @property
    def is_busy(self) -> bool:
        return self._places.qsize() < self._most

    def refusal(self) -> DatabaseUnavailable:
        return DatabaseUnavailable(
            f"Earlier writes to {self.shown} have waited {self._timeout:g} s, so this one was not "
            "tried. Look for a long transaction that holds a lock, or an outage."
        )

    def _timed_out(self, subject: Hashable) -> None:
        if len(self._stuck) < 2:
            self._stuck.add(subject)
