"""`firm queue start --reload`: runs the supervisor as a child, anew after each edit."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from firm_core.console import apps, logs
from firm_core.signals import StopSignals, fate_of, stop_signals_held
from firm_core.text import printable

_POLL = 0.3
#: What running jobs get before a restart puts them back.
_GRACE = 2
#: The URL itself is in the environment, out of the list of processes.
_URL_GIVEN = "--database-url"
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")

_log = logging.getLogger("firm.queue")


class Reloader:
    def __init__(self, app: str, url: str | None) -> None:
        self._arguments = [app] + [_URL_GIVEN] * (url is not None)
        self._child: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()

    def run(self, signals: StopSignals) -> None:
        logs.configure()
        if not signals.deliver_to(self._stop):
            return
        while not self._stopping.is_set():
            files = _sources()
            # In a group of its own, or a Ctrl-C would reach it twice, which means "at once".
            with stop_signals_held():
                self._child = child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, *self._arguments],
                    stdin=subprocess.PIPE,
                    process_group=0,
                )
            with child:
                edited = self._next_edit(child, files)
                child.terminate()
                if edited:
                    _log.info("%s has changed, so the workers restart", printable(edited))
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(_GRACE)
                    child.send_signal(signal.SIGQUIT)
                child.wait()

    def _next_edit(self, child: subprocess.Popen[bytes], before: dict[str, int]) -> str | None:
        while not self._stopping.wait(_POLL):
            if changes := before.items() ^ _sources().items():
                return min(changes)[0]
            if child.returncode is None and child.poll() is not None:
                _log.error("The supervisor %s. It restarts at the next edit.", fate_of(child))
        return None

    def _stop(self, now: bool) -> None:
        # Not in the handler itself, which may have interrupted a wait that holds the event's lock.
        threading.Thread(target=self._stopping.set).start()
        if now and self._child:
            self._child.send_signal(signal.SIGQUIT)


def _sources() -> dict[str, int]:
    return {path: at for root in {os.getcwd(), *apps.more_folders()} for path, at in _under(root)}


def _under(root: str) -> Iterator[tuple[str, int]]:
    for folder, folders, files in os.walk(root):
        is_venv = "pyvenv.cfg" in files and folder != root
        folders[:] = [f for f in folders if not (is_venv or f[0] == "." or f in _NOT_SOURCE)]
        for path in (os.path.join(folder, name) for name in files if name.endswith(".py")):
            with suppress(OSError):  # an editor is replacing it
                yield path, os.stat(path).st_mtime_ns


def _end_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    from firm_core.errors import FirmError
    from firm_queue.commands.work import start

    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        start([*sys.argv[1:], *[os.environ.get("FIRM_DATABASE_URL")] * (_URL_GIVEN in sys.argv)])
    except FirmError as error:
        sys.exit(f"Error: {error}")
