"""Stop signals for a long-running command, caught from its first moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_NAMES = ("SIGTERM", "SIGINT", "SIGQUIT", "SIGBREAK")
_NUMBERS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_CAN_BLOCK = hasattr(signal, "pthread_sigmask")


class StopSignals:
    """SIGTERM and SIGINT ask for a graceful stop, and SIGQUIT for one at once.

    A child process takes a second signal as the first: it gets each from both its process group
    and its supervisor.
    """

    def __init__(self, *, second_means_now: bool) -> None:
        self._second_means_now = second_means_now
        self._requested = False
        self._stop: Callable[[bool], None] | None = None
        self._catch()

    def deliver_to(self, stop: Callable[[bool], None]) -> bool:
        """From now on call `stop(now)`. Returns False if a stop was asked for during start-up."""
        self._stop = stop
        self._catch()  # the application may have set handlers of its own as it was imported
        return not self._requested

    def request(self, *, now: bool) -> None:
        self._requested = True
        if self._stop:
            self._stop(now)

    def _catch(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in _NUMBERS:
                signal.signal(number, self._handle)
            if _CAN_BLOCK:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _NUMBERS)

    def _handle(self, number: int, frame: object) -> None:
        again = self._requested and self._second_means_now
        self.request(now=again or number == getattr(signal, "SIGQUIT", None))


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """A process started in here gets no stop signal until it makes its own `StopSignals`.

    Otherwise a Ctrl-C to the whole group would kill it in the middle of Python's start-up.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _NUMBERS) if _CAN_BLOCK else None
    try:
        yield
    finally:
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
