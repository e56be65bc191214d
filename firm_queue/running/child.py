"""A worker process, seen from its supervisor and from inside.

It is a fresh interpreter, never a fork: it inherits no connection, lock or thread of the
application's, and starts the same way on every system. Its standard input is a pipe from the
supervisor. After the order to begin, any byte on it is an order to stop, and so is its end, so a
child is never an orphan.
"""

import math
import os
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

from firm_core import keys
from firm_core.console.apps import importing_for_good
from firm_core.signals import StopSignals, fate_of, stop_signals_held

FAILED_TO_START = 78
#: Past its grace, a child gets this long to hand its jobs back before it is ended by force.
TIME_TO_LEAVE = 3

_STOP, _STOP_NOW = b"s", b"n"
_GRACE = struct.Struct("d")
_TIME_TO_EXIT = 5


class Child:
    def __init__(self, app: str) -> None:
        """It loads our own modules, then waits for `begin` before it touches the application."""
        self.worker_id = keys.new_key()
        self.was_killed = False
        self.has_registered = False
        #: From this monotonic time on, another child takes its place even though it still runs.
        self.replaced_at = math.inf
        self._orders: set[bytes] = set()
        with stop_signals_held():
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, app, self.worker_id],
                stdin=subprocess.PIPE,
                bufsize=0,
            )

    @property
    def status(self) -> int:
        return self._process.returncode

    @property
    def fate(self) -> str:
        return fate_of(self._process)

    def has_ended(self) -> bool:
        if self._process.poll() is None:
            return False
        self._process.communicate()  # closes the pipe
        return True

    def begin(self, grace: float) -> None:
        self._order(_GRACE.pack(grace))

    def stop(self, *, now: bool) -> None:
        self._order(_STOP_NOW if now else _STOP)

    def dismiss(self) -> None:
        """End it if it was never told to begin."""
        if not self._orders:
            self._process.kill()
            self._process.communicate()

    def kill(self) -> None:
        self.was_killed = True
        self._process.kill()

    def _order(self, order: bytes) -> None:
        assert self._process.stdin
        if order not in self._orders:
            self._orders.add(order)
            with suppress(OSError):  # it has just ended
                self._process.stdin.write(order)


def _main(app: str, worker_id: str) -> None:
    signals = StopSignals(supervised=True)
    orders = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a job must not read our orders
    with importing_for_good():
        from firm_queue.commands.app import load_for_work
        from firm_queue.queue import Queue  # noqa: F401
        from firm_queue.roles.worker import Worker

    if not (begin := os.read(orders, _GRACE.size)):
        return
    (grace,) = _GRACE.unpack(begin)
    threading.Thread(target=_obey, args=(orders, signals, grace), daemon=True).start()
    try:
        worker = Worker(load_for_work(app), worker_id)
    except Exception, SystemExit:
        sys.excepthook(*sys.exc_info())
        sys.exit(FAILED_TO_START)
    if signals.deliver_to(lambda now: worker.stop(0 if now else None)):
        worker.run()
    # A thread that a job has left behind must not keep a worker that no longer works.
    last_resort = threading.Timer(_TIME_TO_EXIT, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


def _obey(orders: int, signals: StopSignals, grace: float) -> None:
    while order := os.read(orders, 1):
        signals.request(now=order == _STOP_NOW)
    signals.request(now=False)
    # The supervisor has gone, so nobody else will end a child that is stuck in an import or a hook.
    time.sleep(grace + TIME_TO_LEAVE)
    os._exit(1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
