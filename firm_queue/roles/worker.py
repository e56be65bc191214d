"""The worker: one loop that talks to the database, while lanes run the jobs."""

import asyncio
import itertools
import math
import os
import socket
from collections.abc import Callable
from contextlib import closing
from functools import partial
from time import monotonic

from firm_core.errors import DatabaseError
from firm_core.events import HookThread
from firm_core.roles import RoleLoop
from firm_core.transactions import Transaction
from firm_core.wakeups import COALESCE
from firm_queue.model.names import LONGEST_NAME
from firm_queue.model.outcome import Outcome
from firm_queue.model.pace import MOST_CLAIMED, claim_limit, should_overlap
from firm_queue.running.announcer import Announcer
from firm_queue.running.event_loop import EventLoop
from firm_queue.running.floor import Floor
from firm_queue.running.heartbeat import Heartbeat
from firm_queue.running.lifespan import Lifespan
from firm_queue.runtime import Runtime
from firm_queue.store import register
from firm_queue.store.claim import has_work
from firm_queue.store.exchange import Exchange, Reply
from firm_queue.store.record import record
from firm_queue.store.recover import recover

#: How often outcomes are written while jobs are still waiting for a slot.
_WATCH_INTERVAL = 0.01
#: Claims pause while this many hooks wait to be called, so that slow ones cannot fill the memory.
_HOOK_BACKLOG = 10_000


class Worker:
    """Runs once. When it has been presumed dead it ends, and its owner starts another."""

    def __init__(
        self,
        runtime: Runtime,
        worker_id: str,
        *,
        loop: asyncio.AbstractEventLoop | None = None,
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        self.id = worker_id
        self.lost = False
        self.lifespan = Lifespan(runtime.settings)
        self._runtime = runtime
        self._database = runtime.database
        self._settings = runtime.settings
        self._role = RoleLoop("worker", self.tick, runtime.events)
        self._loop = EventLoop(loop)
        self._floor = Floor(runtime, self._loop, self._role.wake)
        self._hooks = HookThread(runtime.events, self._loop.run)
        self._announcer = Announcer(runtime, self._hooks)
        self._numbers = itertools.count(1)
        self._pending: Exchange | None = None
        self._known: dict[str, int] = {}
        self._registered = False
        self._said_stopping = False
        self._active_at = 0.0
        self._claim_limit = MOST_CLAIMED
        self._on_idle = on_idle

    def run(self) -> None:
        events, queues = self._runtime.events, ";".join(p.text for p in self._settings.queues)
        emit = partial(events.emit, call=partial(events.call, run=self._loop.run), worker=self.id)
        with closing(self._loop):
            emit("worker_started", f"Worker {self.id} (pid {os.getpid()}) serves {queues}")
            self._heartbeat = Heartbeat(self._runtime, self.id)
            with closing(self._heartbeat), self._database.wakeups.calling(self._hear):
                self._role.run()
                self._leave(self._floor.close())
            self._hooks.finish(timeout=self.lifespan.time_for_hooks)
            emit("worker_stopped", f"Worker {self.id} stopped after {self.lifespan.jobs} jobs")

    def stop(self, grace: float | None = None) -> None:
        """Start nothing more, and end within `grace`. Safe in any thread or signal handler."""
        self.lifespan.stop(self._settings.shutdown_grace if grace is None else grace)
        self._role.wake()

    def tick(self) -> float | None:
        if self.lifespan.is_over or (self.lifespan.is_stopping and self._is_empty()):
            return None
        if not self._registered:
            self._database.write(self._register)
            self._registered = True
        # After an error the same exchange is run again: it may have committed.
        self._pending = self._pending or self._next_exchange()
        if self._pending:
            reply = self._database.write(self._pending.run)
            self._pending = None
            if reply is None:
                self.lost = True
                return None
            if self._apply(reply):
                return 0
        self._floor.start()
        if not self._floor.held:
            self._on_idle()
        return self._wait()

    def _is_empty(self) -> bool:
        return not self._floor.held and not (self._pending and self._pending.outcomes)

    def _hear(self) -> None:
        self._active_at = monotonic()
        self._role.wake()

    def _register(self, tx: Transaction) -> None:
        register.register(
            tx,
            self.id,
            hostname=socket.gethostname()[:LONGEST_NAME],
            pid=os.getpid(),
            queues=";".join(pool.text for pool in self._settings.queues),
            job_names=self._runtime.lanes(),
            dead_after=self._settings.dead_after,
        )

    def _next_exchange(self) -> Exchange | None:
        stopping = self.lifespan.is_stopping
        if stopping:
            self._floor.start_nothing_more()
        outcomes = self._floor.collect()
        self.lifespan.count(outcomes)
        if len(self._known) != len(self._runtime.definitions):
            self._known = self._runtime.lanes()
        backed_up = self._hooks.backlog > _HOOK_BACKLOG
        room = 0 if backed_up else self.lifespan.room(self._floor.held)
        wants = self._floor.wants(
            self._claim_limit if room is None else min(room, self._claim_limit)
        )
        due = self._heartbeat.due_in <= 0 or stopping != self._said_stopping
        if stopping and not self._said_stopping:
            self._said_stopping = True
            message = f"Worker {self.id} is stopping, because {self.lifespan.reason}"
            self._announcer.emit("worker_stopping", message, worker=self.id)
        # Look before writing: an idle worker must not take SQLite's lock at each poll.
        if (
            outcomes
            or due
            or (wants and self._database.read(lambda tx: has_work(tx, wants, self._known)))
        ):
            number, dead_after = next(self._numbers), self._settings.dead_after
            return Exchange(
                self.id,
                number,
                outcomes,
                wants,
                self._known,
                dead_after,
                stopping,
                self._floor.start,
            )
        return None

    def _apply(self, reply: Reply) -> bool:
        """Returns whether to go straight on to the next tick."""
        took = monotonic() - reply.alive_at
        self._heartbeat.beaten(reply.alive_at)
        safe_until = (
            0 if self.lifespan.is_stopping else reply.alive_at + self._settings.stall_timeout
        )
        if reply.paused:
            self._floor.pause(reply.paused)
        self._floor.receive(reply.claims, safe_until)
        self._announcer.outcomes(reply.recorded)
        if self.lifespan.is_stopping:
            return not self._floor.held
        claimed = sum(map(len, reply.claims))
        if claimed:
            self._active_at = monotonic()
            self._claim_limit = claim_limit(self._claim_limit, took)
        return should_overlap(claimed, took)

    def _wait(self) -> float:
        # After news or work, look again soon: wake-ups are coalesced, and may precede their commit.
        since_active = monotonic() - self._active_at
        poll = max(since_active / 2, 0.002) if since_active < 2 * COALESCE else math.inf
        watch = _WATCH_INTERVAL if self._floor.needs_watching else math.inf
        limits = (self._settings.poll_interval, self._heartbeat.due_in, self.lifespan.time_left)
        return min(poll, watch, *limits)

    def _leave(self, outcomes: list[Outcome]) -> None:
        if self.lost:
            message = f"Worker {self.id} was presumed dead, so it has stopped the jobs that it held"
            self._announcer.emit("worker_lost", message, worker=self.id)
            return
        self.lifespan.count(outcomes)

        def leave(tx: Transaction) -> tuple[list[Outcome], int]:
            recorded: list[Outcome] = []
            if self._pending and (reply := self._pending.run(tx)):
                recorded += reply.recorded
            if register.beat(tx, self.id, self._settings.dead_after):
                recorded += record(tx, self.id, [one for one in outcomes if one.ended])
            return recorded, len(recover(tx, self.id, "stopped", None).outcomes)

        try:
            recorded, cut_short = (
                self._database.write(leave, wake=True) if self._registered else ([], 0)
            )
        except DatabaseError as error:
            self._runtime.events.error(f"Worker {self.id} could not hand its jobs back", error)
            return
        self._announcer.outcomes(recorded)
        if cut_short:
            message = f"Worker {self.id} put {cut_short} unfinished jobs back"
            self._announcer.emit("jobs_recovered", message, worker=self.id, count=cut_short)
