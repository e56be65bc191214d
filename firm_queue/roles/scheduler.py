"""The scheduler: keeps the schedules as the workers' code has them, and makes each tick's job."""

from contextlib import suppress
from functools import partial
from time import monotonic

from firm_core.errors import DatabaseUnavailable
from firm_core.quantities import microseconds
from firm_core.roles import RoleLoop
from firm_queue.model.schedule import Task
from firm_queue.runtime import Runtime, job_of
from firm_queue.store import schedules
from firm_queue.store import tick as ticks

_LONGEST_WAIT = 1.0
_WAIT_FOR_CALLER = 1
_WAIT_AT_STOP = 5


class Scheduler:
    """Any number can run at once. It needs no job's code: each worker publishes its schedules."""

    def __init__(self, runtime: Runtime) -> None:
        self._database = runtime.database
        self._settings = runtime.settings
        self._events = runtime.events
        self._job_of = partial(job_of, runtime.definitions)
        self._role = RoleLoop("scheduler", self.tick, runtime.events)
        self._started = monotonic()
        self._watching_since = 0
        self._workers: object = None
        self._followed_at = 0.0

    def start(self) -> None:
        if self._settings.scheduler:
            self._role.start()

    def stop(self) -> None:
        self._role.stop()
        self._role.join(_WAIT_AT_STOP)

    def tick(self) -> float:
        now, due, workers = self._database.read(schedules.glance)
        self._watching_since = self._watching_since or now
        is_stale = monotonic() > self._followed_at + self._settings.dead_after / 2
        if workers != self._workers or is_stale:
            self._follow_the_code()
            self._workers, self._followed_at = workers, monotonic()
            return 0
        if due is not None and due <= now:
            return 0.001 if self._run_due() else self._settings.poll_interval
        # Soon after the start, our own workers are about to register.
        wait = min(0.02 + (monotonic() - self._started) / 4, _LONGEST_WAIT)
        return wait if due is None else min(wait, (due - now) / 1e6 + 0.001)

    def _run_due(self) -> int:
        write = partial(self._database.write, wake=True)
        watch = ticks.Watch(self._watching_since, self._job_of, self._report)
        count, alone = write(partial(ticks.run_due, watch=watch))
        for key in alone:
            # It stays due. The other schedules must not wait for a caller who holds its label.
            with suppress(DatabaseUnavailable):
                write(partial(ticks.run_due, watch=watch, only=key), within=_WAIT_FOR_CALLER)
                count += 1
        return int(count)

    def _follow_the_code(self) -> None:
        grace = microseconds(self._settings.dead_after)
        if self._database.read(partial(schedules.differ_from_the_code, grace=grace)):
            self._database.write(partial(schedules.follow_the_code, grace=grace))

    def _report(self, task: Task, error: Exception) -> None:
        self._events.error(f"The schedule {task.name!r} cannot run here, and rests a minute", error)
