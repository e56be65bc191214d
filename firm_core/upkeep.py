"""Tidying up that follows a process's writes, on a background thread, and before it exits."""

import time
from collections.abc import Callable

from firm_core.chores import Chore, is_exiting
from firm_core.events import Events

#: Does one whole round, asking its argument between steps whether to go on. Returns a count.
Round = Callable[[Callable[[], bool]], int]

_POLL = 0.05


class Upkeep:
    def __init__(
        self, name: str, one_round: Round, events: Events, timeout: float, *, delay: float = 1
    ) -> None:
        #: How long after a write a round is due, unless one falls due sooner.
        self.delay = delay
        self._name = name
        self._round = one_round
        self._events = events
        self._timeout = timeout
        self._chore = Chore(name, self.tick, daemon=False)
        self._owed = 0.0
        self._since: float | None = None
        self._closing = self._has_exited = False

    def wrote(self, share: float) -> None:
        """When the shares add up to 1, a round is due at once."""
        if not self._has_exited:  # or a daemon thread's writes would keep the process alive
            self._owed += share
            self._since = self._since or time.monotonic()
            self._chore.ask()

    def tick(self) -> float | None:
        if (since := self._since) is None:
            return None
        if not (self._is_ending() or self._owed >= 1 or time.monotonic() > since + self.delay):
            return _POLL
        self._has_exited = is_exiting()
        self._owed, self._since = 0, None
        deadline = time.monotonic() + self._timeout
        try:
            self._round(lambda: not self._is_ending() or time.monotonic() < deadline)
        except Exception as error:
            message = f"The {self._name} failed, and will try again after the next write"
            self._events.error(message, error, then_quiet=30)
        return None if self._closing or self._has_exited else _POLL

    def close(self) -> None:
        """Do what is owed, now."""
        self._closing = True
        self._chore.wait(3 * self._timeout)
        self._closing = False

    def _is_ending(self) -> bool:
        return self._closing or is_exiting()
