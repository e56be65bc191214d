"""The one polling loop. A role is a `tick()` that says how long to wait before the next."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from firm_core.events import Events

#: Does one round of work. Returns the seconds until the next, or None when the role has ended.
Tick = Callable[[], float | None]

_PAUSE_AFTER_ERROR = 0.25
_REPEAT_ERROR_AFTER = 30


class RoleLoop:
    """Runs a role until it ends or is stopped. An error is reported and never ends the loop."""

    def __init__(
        self, name: str, tick: Tick, events: Events, *, at_end: Callable[[], None] | None = None
    ) -> None:
        #: What the last tick raised, if it did.
        self.error: Exception | None = None
        self._name = name
        self._tick = tick
        self._events = events
        self._at_end = at_end
        # Unlike an Event, a SimpleQueue may be rung from a signal handler.
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stopped = False
        self._thread: threading.Thread | None = None
        self._reported: tuple[type, float] | None = None

    def run(self) -> None:
        try:
            while not self._stopped and (wait := self._guarded_tick()) is not None:
                if wait > 0:
                    with suppress(queue.Empty):
                        self._bell.get(timeout=wait)
                while not self._bell.empty():
                    self._bell.get()
        finally:
            if self._at_end:
                self._at_end()

    def start(self) -> None:
        self._thread = threading.Thread(target=self.run, name=f"firm-{self._name}", daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def wake(self) -> None:
        """Cut the current wait short, or the next one. Safe in any thread or signal handler."""
        if self._bell.empty():
            self._bell.put(None)

    def stop(self) -> None:
        """End the loop after the current tick."""
        self._stopped = True
        self.wake()

    def join(self, timeout: float | None = None) -> None:
        if self._thread:
            self._thread.join(timeout)

    def _guarded_tick(self) -> float | None:
        try:
            wait = self._tick()
        except Exception as error:
            self.error = error
            self._report(error)
            return _PAUSE_AFTER_ERROR
        if self.error:
            self.error = None
            self._reported = None
            self._events.log.info("The %s works again", self._name)
        return wait

    def _report(self, error: Exception) -> None:
        """Report an outage as it starts and now and then, not at every try."""
        now = time.monotonic()
        if self._reported and self._reported[0] is type(error) and now < self._reported[1]:
            return
        self._reported = (type(error), now + _REPEAT_ERROR_AFTER)
        self._events.error(f"The {self._name} met an error and will try again", error)
