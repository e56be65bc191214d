"""Watches the jobs that run for long: their timeouts, cancellations and progress."""

import math
from functools import partial
from time import monotonic

from firm_core.roles import RoleLoop
from firm_queue.model.note import Note, key_of
from firm_queue.running.floor import Floor
from firm_queue.runtime import Runtime
from firm_queue.store import fates

#: Between two looks at the database. A job that ends sooner is never asked about.
INTERVAL = 0.2

_PROGRESS = key_of("progress")


class Oversight:
    def __init__(self, runtime: Runtime, floor: Floor) -> None:
        self._runtime = runtime
        self._floor = floor
        # On a thread of its own, so that a database that hangs delays no timeout.
        self._timer = RoleLoop("timer", self._keep_time, runtime.events)
        self._timeouts: dict[str, float] = {}
        self._looked_at = 0.0
        self._written: dict[str, Note] = {}

    def follow_the_code(self) -> None:
        jobs = list(self._runtime.definitions.items())
        self._timeouts = {name: job.timeout for name, job in jobs if job.timeout}
        if self._timeouts and not self._timer.is_running:
            self._timer.start()
        self._timer.wake()

    def look(self) -> list[tuple[str, Note]]:
        """Stop the jobs that have been cancelled. Returns the progress that is new."""
        if (now := monotonic()) < self._looked_at + INTERVAL:
            return []
        self._looked_at = now
        running = {c.id: c for c in self._floor.running() if c.started < now - INTERVAL / 4}
        if running:
            for job in self._runtime.database.read(partial(fates.cancelled, ids=list(running))):
                self._floor.stop(running[job], "cancelled")
        before = self._written
        self._written = {
            job: note for job, c in running.items() if (note := (c.notes or {}).get(_PROGRESS))
        }
        return [(job, note) for job, note in self._written.items() if note != before.get(job)]

    def close(self) -> None:
        self._timer.stop()

    def _keep_time(self) -> float:
        # No job that starts from now on can be due sooner than this.
        now, wait = monotonic(), min(self._timeouts.values(), default=math.inf)
        for claim in self._floor.running():
            left = (claim.started or now) + self._timeouts.get(claim.name, math.inf) - now
            if left > 0:
                wait = min(wait, left)
            else:
                self._floor.stop(claim, "timed out")
        return min(max(wait, 0.005), 3600)
