"""Stop signals for a long-running command, caught from its first moment."""

import signal
import threading
from collections.abc import Callable


class StopSignals:
    """SIGTERM and SIGINT ask for a graceful stop, and SIGQUIT for one at once.

    A child process takes a second signal as the first: it gets each from both its process group
    and its supervisor.
    """

    def __init__(self, *, second_means_now: bool) -> None:
        self._second_means_now = second_means_now
        self._requested = False
        self._stop: Callable[[bool], None] | None = None
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGTERM", "SIGINT", "SIGQUIT", "SIGBREAK"):
                if hasattr(signal, name):
                    signal.signal(getattr(signal, name), self._handle)

    def deliver_to(self, stop: Callable[[bool], None]) -> bool:
        """From now on call `stop(now)`. Returns False if a stop was asked for during start-up."""
        self._stop = stop
        return not self._requested

    def request(self, *, now: bool) -> None:
        self._requested = True
        if self._stop:
            self._stop(now)

    def _handle(self, number: int, frame: object) -> None:
        again = self._requested and self._second_means_now
        self.request(now=again or number == getattr(signal, "SIGQUIT", None))
