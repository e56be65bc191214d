"""Fair turns at SQLite's one write lock.

SQLite has no queue for it: a waiter polls, as seldom as every 100 ms. A busy worker that took the
lock straight back would starve the application's own writes until they failed.
"""

import threading
import time

from firm_core import forking

_LONG_TURN = 0.003
_REST_PER_SECOND_HELD = 0.35
#: Waiting shows that others want the lock too. Resting for longer keeps gaps between all of them.
_REST_PER_SECOND_WAITED = 2
_LONGEST_REST = 0.1


class _Rest(threading.local):
    until = 0.0


class Turns:
    def __init__(self) -> None:
        self._rest = _Rest()
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        #: This process's threads queue here, in place of polling.
        self.lock = threading.Lock()

    @property
    def rest_left(self) -> float:
        """How long this thread should leave the lock to others."""
        return max(0, self._rest.until - time.monotonic())

    def taken(self, *, asked_at: float, got_at: float) -> None:
        """This thread's turn has just ended."""
        now = time.monotonic()
        held, waited = now - got_at, got_at - asked_at
        if held > _LONG_TURN:
            rest = held * _REST_PER_SECOND_HELD + waited * _REST_PER_SECOND_WAITED
            self._rest.until = now + min(rest, _LONGEST_REST)
