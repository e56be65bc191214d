"""One contender, one fresh database, and the processes that work on it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.ledger import Ledger, RunFailed
from benchmarks.peers import peers_python

ROOT = Path(__file__).parent.parent
# Not the system's temporary directory: that is often in memory, where SQLite's syncs cost nothing.
SCRATCH = ROOT / "build"
TIME_LIMIT = 900


@dataclass(frozen=True)
class Sandbox:
    url: str
    python: str
    environment: dict[str, str]
    directory: Path
    ledger: Ledger

    def script(self, name: str, *arguments: str) -> list[str]:
        """The command line of a script that is installed beside the contender."""
        return [str(Path(self.python).with_name(name)), *arguments]

    def step(self, name: str, **arguments: object) -> list[str]:
        """The command line of a function in `benchmarks.steps`."""
        return [self.python, "-m", "benchmarks.steps", name, json.dumps(arguments)]

    def call(self, name: str, **arguments: object) -> Any:
        """Run a step in a fresh process and return its result."""
        self.run(self.step(name, **arguments))
        return json.loads((self.directory / "result").read_text())

    def run(self, command: list[str]) -> float:
        """Run a command to its end and return the seconds that it took."""
        started = time.perf_counter()
        with self.started(command) as process:
            # A timer, because `wait(timeout=...)` polls every 50 ms: too coarse to time by.
            limit = threading.Timer(TIME_LIMIT, process.kill)
            limit.start()
            try:
                process.wait()
            finally:
                limit.cancel()
            return time.perf_counter() - started

    @contextmanager
    def started(self, command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
        """Run a command during the block, then stop it. It must exit cleanly."""
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=self.environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                yield process
            finally:
                _stop(process)
                if process.returncode not in (0, -signal.SIGTERM):
                    output.seek(0)
                    raise RunFailed(
                        f"{' '.join(command)} exited with {process.returncode}:\n"
                        f"{output.read()[-4000:]}"
                    )

    def check(self, numbers: range) -> None:
        self.ledger.check(numbers, finished=self.call("common.finished"))


@contextmanager
def sandbox(contender: Contender, database: Database, *, jobs: int) -> Iterator[Sandbox]:
    python = peers_python() if contender.is_peer else sys.executable
    # The user's FIRM_* variables would move us off the default settings.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FIRM_")}
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="firm_bench_", dir=SCRATCH) as name:
        directory = Path(name)
        with database.fresh(directory) as url:
            environment = inherited | {
                "BENCH_CONTENDER": contender.module,
                "BENCH_DIRECTORY": name,
                "BENCH_URL": url,
            }
            yield Sandbox(url, python, environment, directory, Ledger.create(directory, jobs))


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=30)
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
