"""Ends calls to a server that has stopped answering. No driver has a timeout for one call."""

import socket
import threading
from contextlib import suppress

from firm_core import forking
from firm_core.chores import Chore

# Time is counted in ticks, so that a pause of this process is not taken for one of the server.
_TICK = 0.1
#: The server's own lock timeout should come first, as its error says more.
_SLACK = 3
_IDLE_TICKS = 20


class Watchdog:
    def __init__(self) -> None:
        self._chore = Chore("watchdog", self._tick)
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._calls: dict[object, tuple[socket.socket, float]] = {}
        self._cutting = threading.Lock()
        self._ticks = self._last_call = 0

    def watch(self, line: socket.socket, seconds: float) -> object:
        """Cut `line` unless `release` is given the result within `seconds`."""
        call = object()
        self._calls[call] = (line, self._ticks + seconds / _TICK + _SLACK)
        self._last_call = self._ticks
        self._chore.ask()
        return call

    def release(self, call: object) -> bool:
        """Returns whether the line was cut."""
        if self._calls.pop(call, None):
            return False
        with self._cutting:  # or it could be closed, and its number reused, as it is being cut
            return True

    def _tick(self) -> float | None:
        self._ticks += 1
        for call, (line, due) in self._calls.copy().items():
            if self._ticks > due:
                with self._cutting, suppress(OSError):
                    if self._calls.pop(call, None):
                        line.shutdown(socket.SHUT_RDWR)
        return _TICK if self._calls or self._ticks < self._last_call + _IDLE_TICKS else None


WATCHDOG = Watchdog()
