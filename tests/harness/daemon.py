"""A background program with a directory and a port of its own, all gone when the tests are."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from tests.harness.waiting import wait_until

HOST = "127.0.0.1"

Command = Sequence[str | Path]


class Daemon:
    def __init__(self, name: str, *, refuses_root: bool) -> None:
        self.name = name
        self.directory = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=_janitor()[0]))
        self._reservation = _reserve_port()
        self.port: int = self._reservation.getsockname()[1]
        self._user = pwd.getpwnam("nobody") if refuses_root and os.geteuid() == 0 else None
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def run(self, command: Command) -> None:
        """Run a set-up command to its end."""
        self._process = self._spawn(command)
        if self._process.wait():
            raise RuntimeError(f"{command[0]} failed:\n{self.log[-4000:]}")

    def start(self, command: Command, *, ready: Callable[[], bool]) -> None:
        self._process = self._spawn(command)
        try:
            wait_until(lambda: not self.running or ready(), timeout=90)
        except AssertionError:
            self.stop(signal.SIGKILL)
        if not self.running:
            raise RuntimeError(f"{self.name} did not start:\n{self.log[-4000:]}")

    def stop(self, how: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait(timeout=60)

    def close(self, how: signal.Signals) -> None:
        self.stop(how)
        self._reservation.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _spawn(self, command: Command) -> subprocess.Popen[bytes]:
        identity = {}
        if user := self._user:
            identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in [self.directory, *self.directory.rglob("*")]:
                os.chown(path, user.pw_uid, user.pw_gid)
        with (self.directory / "log").open("ab") as log:
            return subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=_janitor()[1].pid,
                **identity,
            )


@cache
def _janitor() -> tuple[Path, subprocess.Popen[bytes]]:
    # Not under pytest's tmp_path: `nobody` cannot enter it, and it is too long for a socket's name.
    directory = Path(tempfile.mkdtemp(prefix="firm-"))
    directory.chmod(0o711)
    script = Path(__file__).with_name("janitor.py")
    return directory, subprocess.Popen(
        [sys.executable, "-I", "-S", script, str(os.getpid()), directory],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


def _reserve_port() -> socket.socket:
    """Hold a port that stays free while its server is stopped.

    It lies below the range that clients are given, and holding its UDP twin keeps other test
    processes from choosing it.
    """
    for _ in range(100):
        address = (HOST, 20_000 + secrets.randbelow(12_000))
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind(address)
            with socket.socket() as trial:
                trial.bind(address)
        except OSError:
            twin.close()
        else:
            return twin
    raise RuntimeError(f"Found no free port on {HOST}.")
