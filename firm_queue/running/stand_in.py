"""A small process that beats for a worker whose job is holding the GIL.

No thread of the worker can run then, but it is not dead. The stand-in sleeps for as long as the
worker says that it has beaten, and loads the database layer only if the worker goes quiet. It
beats for a process that exists and is not stopped, so a frozen worker still runs out of time.

This file is also that process's script, so at the top it imports only the standard library.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress


class StandIn:
    def __init__(self, beat: Callable[[], None], quiet_after: float) -> None:
        """`beat` must pickle. It runs in the stand-in after each `quiet_after` without news."""
        from firm_core.signals import stop_signals_held

        orders = pickle.dumps((sys.path, os.getpid(), quiet_after, pickle.dumps(beat)))
        with stop_signals_held():
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__], stdin=subprocess.PIPE, bufsize=0
            )
        self._tell(orders)

    def stand_by(self) -> None:
        """The worker has just beaten."""
        self._tell(b".")

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _tell(self, news: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):  # someone has killed it, and the worker beats on by itself
            self._process.stdin.write(news)


def _serve() -> None:
    # Signals for the whole group are the worker's business, and its drain needs heartbeats too.
    # They stay held where the system can hold them, so this is for the others.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    try:
        sys.path[:], pid, quiet_after, pickled_beat = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    news: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(news,), daemon=True).start()
    beat = None
    while True:
        try:
            news.get(timeout=quiet_after)
        except queue.Empty:
            beat = beat or pickle.loads(pickled_beat)
            if _is_running(pid):
                beat()


def _listen(news: queue.SimpleQueue[bytes]) -> None:
    while byte := sys.stdin.buffer.read(1):
        news.put(byte)
    os._exit(0)


def _is_running(pid: int) -> bool:
    import psutil

    try:
        status = psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        status = psutil.STATUS_ZOMBIE
    if status == psutil.STATUS_ZOMBIE:  # gone, though a child of its own keeps our pipe open
        os._exit(0)
    return status not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


if __name__ == "__main__":
    _serve()
