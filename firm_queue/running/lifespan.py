"""When a worker ends: because it was told to, or to be replaced by a fresh process."""

import math
from collections.abc import Sequence
from time import monotonic

lazy import psutil

from firm_queue.model.outcome import Outcome
from firm_queue.settings import Settings

#: By then, the jobs that a worker had claimed ahead have either started or gone back.
_WAIT_WHEN_FULL = 1


class Lifespan:
    def __init__(self, settings: Settings) -> None:
        #: Runs that have ended.
        self.jobs = 0
        #: Why the worker is stopping, once it is.
        self.reason = ""
        self._settings = settings
        self._deadline = math.inf
        self._full_since = math.inf

    @property
    def is_stopping(self) -> bool:
        return bool(self.reason)

    @property
    def time_left(self) -> float:
        return self._deadline - monotonic()

    @property
    def is_over(self) -> bool:
        return self.time_left <= 0

    @property
    def time_for_hooks(self) -> float:
        return max(1, min(self.time_left, self._settings.shutdown_grace))

    def stop(self, grace: float) -> None:
        self._deadline = min(self._deadline, monotonic() + grace)
        self.reason = self.reason or "it was told to"

    def room(self, held: int) -> int | None:
        """The most jobs that the worker may still claim, if there is a limit."""
        max_jobs = self._settings.max_jobs
        if self.is_stopping:
            return 0
        if max_jobs is None:
            return None
        room = max(0, max_jobs - self.jobs - held)
        self._full_since = math.inf if room else min(self._full_since, monotonic())
        # If one of its last jobs hung, the worker would neither claim again nor be replaced.
        if monotonic() - self._full_since > _WAIT_WHEN_FULL:
            self.reason = f"it has reached max_jobs ({max_jobs})"
        return room

    def count(self, outcomes: Sequence[Outcome]) -> None:
        """Retiring sets no deadline: recycling never cuts a job short."""
        runs = sum([outcome.ended > 0 for outcome in outcomes])
        self.jobs += runs
        max_jobs, max_memory = self._settings.max_jobs, self._settings.max_memory
        if not runs or self.is_stopping:
            return
        if max_jobs and self.jobs >= max_jobs:
            self.reason = f"it has reached max_jobs ({max_jobs})"
        elif max_memory and (used := _resident_memory()) > max_memory:
            self.reason = f"it uses {used >> 20} MB, which is over max_memory"


def _resident_memory() -> int:
    return int(psutil.Process().memory_info().rss)
