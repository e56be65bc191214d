"""Stop signals for a long-running command, caught from its first moment, and how a child ended."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_NAMES = ("SIGTERM", "SIGINT", "SIGQUIT", "SIGBREAK")
_NUMBERS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_CAN_BLOCK = hasattr(signal, "pthread_sigmask")


class StopSignals:
    """SIGTERM and SIGINT ask for a graceful stop, and SIGQUIT for one at once.

    A supervised process ignores SIGINT, and hears of a Ctrl-C from its supervisor. The programs
    that its jobs have started inherit that, so they are not killed in the middle of the grace.
    """

    def __init__(self, *, supervised: bool = False) -> None:
        self._supervised = supervised
        self._requested = False
        self._stop: Callable[[bool], None] | None = None
        self._catch()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._let_go)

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
                ignored = self._supervised and number == signal.SIGINT
                signal.signal(number, signal.SIG_IGN if ignored else self._handle)
            if _CAN_BLOCK:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _NUMBERS)

    def _let_go(self) -> None:
        """A process that a job forks must die of SIGTERM, as `multiprocessing` expects."""
        for number in _NUMBERS:
            if signal.getsignal(number) == self._handle:
                signal.signal(number, signal.SIG_DFL)

    def _handle(self, number: int, frame: object) -> None:
        # A supervised process may get one stop twice: from its group, and from its supervisor.
        again = self._requested and not self._supervised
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


def fate_of(process: subprocess.Popen[bytes]) -> str:
    """How it has ended, in words that follow its name."""
    if (status := process.returncode) < 0:
        return f"(pid {process.pid}) was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"(pid {process.pid}) exited with status {status}"
