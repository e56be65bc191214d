"""The supervisor: keeps the worker processes running, and runs the other roles beside them."""

import math
import os
from contextlib import ExitStack
from time import monotonic

from firm_core.errors import DatabaseError
from firm_core.roles import RoleLoop
from firm_core.text import counted
from firm_queue.roles.dispatcher import Dispatcher, Exit
from firm_queue.roles.scheduler import Scheduler
from firm_queue.running.child import FAILED_TO_START, TIME_TO_LEAVE, Child
from firm_queue.runtime import Runtime
from firm_queue.store import register
lazy from firm_queue.running.probes import answering

_WATCH_INTERVAL = 0.1
_ROLL_CALL_INTERVAL = 1
_PAUSE_AFTER_FAILED_START = 5


class Supervisor:
    def __init__(self, runtime: Runtime, app: str, first: Child) -> None:
        self._runtime = runtime
        self._settings = runtime.settings
        self._app = app
        self._role = RoleLoop("supervisor", self.tick, runtime.events)
        # On a thread of its own, so that a database that hangs delays no restart and no stop.
        self._roll_call = RoleLoop("roll call", self._call_the_roll, runtime.events)
        self._dispatcher = Dispatcher(runtime)
        self._scheduler = Scheduler(runtime)
        self._children = [first]
        self._start_after = 0.0
        self._grace_ends = math.inf
        self._live_until = self._ready_until = 0.0

    @property
    def is_live(self) -> bool:
        """Whether it still looks after its workers. A database that is down does not count."""
        return monotonic() < self._live_until

    @property
    def is_ready(self) -> bool:
        """Whether the database has lately shown one of its workers taking jobs."""
        return self._grace_ends == math.inf and monotonic() < self._ready_until

    def run(self) -> None:
        self._live_until = monotonic() + self._settings.dead_after
        with ExitStack() as stack:
            if address := self._settings.probes:
                stack.enter_context(answering(address, self))
            self._supervise()

    def _supervise(self) -> None:
        events, workers = self._runtime.events, counted(self._settings.processes, "worker")
        events.emit("supervisor_started", f"Supervisor (pid {os.getpid()}) runs {workers}")
        self._children[0].begin(self._settings.shutdown_grace)
        self._dispatcher.start()
        self._scheduler.start()
        self._roll_call.start()
        self._role.run()
        self._roll_call.stop()
        self._scheduler.stop()
        self._dispatcher.stop()
        events.emit("supervisor_stopped", "Supervisor stopped")

    def stop(self, *, now: bool) -> None:
        """Safe in a signal handler."""
        grace = 0 if now else self._settings.shutdown_grace
        self._grace_ends = min(self._grace_ends, monotonic() + grace)
        self._role.wake()

    def tick(self) -> float | None:
        self._notice_exits()
        self._live_until = monotonic() + self._settings.dead_after
        if self._grace_ends < math.inf:
            self._stop_children()
            return _WATCH_INTERVAL / 5 if self._children else None
        if monotonic() >= self._start_after:
            working = sum(child.replaced_at > monotonic() for child in self._children)
            for _ in range(self._settings.processes - working):
                self._children.append(Child(self._app))
                self._children[-1].begin(self._settings.shutdown_grace)
        return _WATCH_INTERVAL

    def _notice_exits(self) -> None:
        for child in [child for child in self._children if child.has_ended()]:
            self._children.remove(child)
            stopping = self._grace_ends < math.inf
            abnormal = child.status != 0 and not stopping
            self._dispatcher.report(Exit(child.worker_id, child.fate, abnormal, child.was_killed))
            if child.status == FAILED_TO_START:
                self._start_after = monotonic() + _PAUSE_AFTER_FAILED_START

    def _stop_children(self) -> None:
        overtime = monotonic() - self._grace_ends
        for child in self._children:
            child.stop(now=overtime >= 0)
            if overtime > TIME_TO_LEAVE:
                child.kill()

    def _call_the_roll(self) -> float:
        """Find the children that still run but take no more jobs.

        One that is being recycled keeps its place for the grace, and one presumed dead loses it.
        """
        try:
            workers = self._runtime.database.read(register.workers, patient=False)
        except DatabaseError:
            return _ROLL_CALL_INTERVAL  # the dispatcher reports the outage
        present = {worker.id: worker for worker in workers}
        for child in list(self._children):
            if worker := present.get(child.worker_id):
                child.has_registered = True
                if not (worker.stopping or worker.stale):
                    self._ready_until = monotonic() + 3 * _ROLL_CALL_INTERVAL
                if worker.stopping and child.replaced_at == math.inf:
                    child.replaced_at = monotonic() + self._settings.shutdown_grace
            elif child.has_registered:
                child.replaced_at = monotonic()
        return _ROLL_CALL_INTERVAL
