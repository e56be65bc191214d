"""How often each job ran, in memory that all processes of a run share.

A job's only argument is its number, which is its place in the ledger. Marking it is one write to
a mapped file, so a no-op job stays a no-op and a worker's heap does not grow.
"""

import mmap
import os
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 60.0
STAMPS = 1_000


class RunFailed(Exception):
    """A run broke or gave a wrong result, so its figures do not count."""


class Ledger:
    def __init__(self, directory: Path) -> None:
        self._runs = _map(directory / "runs")
        self.started_at = memoryview(_map(directory / "stamps")).cast("d")

    @classmethod
    def create(cls, directory: Path, jobs: int) -> Ledger:
        (directory / "runs").write_bytes(bytes(jobs or 1))  # An empty file cannot be mapped.
        (directory / "stamps").write_bytes(bytes(8 * STAMPS))
        return cls(directory)

    @classmethod
    def inherited(cls) -> Ledger:
        return cls(Path(os.environ["BENCH_DIRECTORY"]))

    def mark(self, number: int) -> None:
        self._runs[number] += 1

    def stamp(self, number: int) -> None:
        """Mark a job and note the time, on the monotonic clock that a host's processes share."""
        self.started_at[number] = time.monotonic()
        self.mark(number)

    def total(self) -> int:
        return sum(self._runs[:])

    def all_ran(self, numbers: range) -> bool:
        return self._runs.find(b"\0", numbers.start, numbers.stop) == -1

    def wait_for(self, numbers: range) -> None:
        wait_until(lambda: self.all_ran(numbers), "the jobs to run")

    def check(self, numbers: range, *, finished: int) -> None:
        """Fail unless these jobs ran once, no other job ran, and the database agrees."""
        once = self._runs[numbers.start : numbers.stop].count(1)
        runs = self.total()
        if not len(numbers) == once == runs == finished:
            raise RunFailed(
                f"Of {len(numbers):,} jobs, {once:,} ran exactly once and {finished:,} are "
                f"recorded as finished, after {runs:,} runs in all."
            )


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise RunFailed(f"Waited {PATIENCE:.0f} s for {what}.")
        time.sleep(0.002)


def _map(path: Path) -> mmap.mmap:
    with path.open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)
