"""Background work whose thread exists only while there is work."""

import threading
import time
from collections.abc import Callable

from firm_core import forking
from firm_core.roles import Tick


def start_thread(name: str, target: Callable[[], None], *, daemon: bool = True) -> bool:
    """Returns False if the interpreter is exiting, and starts no more threads."""
    try:
        threading.Thread(target=target, name=f"firm-{name}", daemon=daemon).start()
    except RuntimeError:
        return False
    return True


def is_exiting() -> bool:
    """Whether nothing but our own threads keeps the process from ending."""
    main = threading.main_thread()
    return not main.is_alive() and all(
        one is main or one.daemon or one.name.startswith("firm-") for one in threading.enumerate()
    )


class Chore:
    """Runs `tick` from when it is asked to until it returns None.

    A process that exits waits for a chore that is no `daemon`, whose tick must heed `is_exiting`.
    Unlike an `atexit` function, that also holds in a child of `multiprocessing`.
    """

    def __init__(self, name: str, tick: Tick, *, daemon: bool = True) -> None:
        self._name = name
        self._tick = tick
        self._daemon = daemon
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._asked = self.is_running = False

    def ask(self) -> None:
        """See to it that a tick starts after this call."""
        self._asked = True
        if not self.is_running:
            with self._changed:
                if not self.is_running:
                    self.is_running = start_thread(self._name, self._run, daemon=self._daemon)

    def wait(self, timeout: float) -> None:
        """Wait for the thread to end."""
        with self._changed:
            self._changed.wait_for(lambda: not self.is_running, timeout)

    def _run(self) -> None:
        while True:
            self._asked = False
            try:
                pause = self._tick()
            except BaseException:
                self._end(unless_asked=False)
                raise
            if pause is not None:
                time.sleep(pause)
            elif self._end(unless_asked=True):
                return

    def _end(self, *, unless_asked: bool) -> bool:
        with self._changed:
            # In this order, `ask` either is noticed here or notices that we have ended.
            self.is_running = False
            self.is_running = unless_asked and self._asked
            self._changed.notify_all()
            return not self.is_running
