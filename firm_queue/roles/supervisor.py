"""The supervisor: keeps the worker processes running, and runs the dispatcher beside them."""

import math
import os
from time import monotonic

from firm_core.errors import DatabaseError
from firm_core.roles import RoleLoop
from firm_queue.roles.dispatcher import Dispatcher, Exit
from firm_queue.running.child import FAILED_TO_START, Child
from firm_queue.runtime import Runtime
from firm_queue.store import register

_WATCH_INTERVAL = 0.1
_PAUSE_AFTER_FAILED_START = 5
#: Past its grace, a child gets this long to hand its jobs back before it is killed.
_TIME_TO_LEAVE = 3


class Supervisor:
    def __init__(self, runtime: Runtime, app: str) -> None:
        self._runtime = runtime
        self._settings = runtime.settings
        self._app = app
        self._role = RoleLoop("supervisor", self.tick, runtime.events)
        self._dispatcher = Dispatcher(runtime)
        self._children: list[Child] = []
        #: When each child that is stopping by itself was first seen to.
        self._retiring: dict[str, float] = {}
        self._retirees_checked_at = 0.0
        self._start_after = 0.0
        self._grace_ends = math.inf

    def run(self) -> None:
        events, count = self._runtime.events, self._settings.processes
        events.emit("supervisor_started", f"Supervisor (pid {os.getpid()}) runs {count} workers")
        self._dispatcher.start()
        self._role.run()
        self._dispatcher.stop()
        events.emit("supervisor_stopped", "Supervisor stopped")

    def stop(self, *, now: bool) -> None:
        """Safe in a signal handler."""
        grace = 0 if now else self._settings.shutdown_grace
        self._grace_ends = min(self._grace_ends, monotonic() + grace)
        self._role.wake()

    def tick(self) -> float | None:
        self._notice_exits()
        if self._grace_ends < math.inf:
            self._stop_children()
            return _WATCH_INTERVAL / 5 if self._children else None
        if monotonic() >= self._start_after:
            for _ in range(self._settings.processes - self._count_working()):
                self._children.append(Child(self._app))
        return _WATCH_INTERVAL

    def _notice_exits(self) -> None:
        for child in [child for child in self._children if child.has_ended()]:
            self._children.remove(child)
            self._retiring.pop(child.worker_id, None)
            stopping = self._grace_ends < math.inf
            abnormal = child.status != 0 and not stopping
            self._dispatcher.report(Exit(child.worker_id, child.fate, abnormal, child.was_killed))
            if child.status == FAILED_TO_START:
                self._start_after = monotonic() + _PAUSE_AFTER_FAILED_START

    def _stop_children(self) -> None:
        overtime = monotonic() - self._grace_ends
        for child in self._children:
            child.stop(now=overtime >= 0)
            if overtime > _TIME_TO_LEAVE:
                child.kill()

    def _count_working(self) -> int:
        """A child that is being recycled keeps its place for the grace. Then it is replaced."""
        recycles = self._settings.max_jobs or self._settings.max_memory
        if recycles and monotonic() - self._retirees_checked_at > 1:
            self._note_retirees()
        cutoff = monotonic() - self._settings.shutdown_grace
        return sum(
            self._retiring.get(child.worker_id, math.inf) > cutoff for child in self._children
        )

    def _note_retirees(self) -> None:
        self._retirees_checked_at = monotonic()
        try:
            workers = self._runtime.database.read(register.workers, patient=False)
        except DatabaseError:
            return  # the dispatcher reports the outage, and dead children must still be replaced
        ours = {child.worker_id for child in self._children}
        for worker in workers:
            if worker.stopping and worker.id in ours:
                self._retiring.setdefault(worker.id, monotonic())
