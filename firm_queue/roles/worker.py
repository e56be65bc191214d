"""The worker: one loop that talks to the database, while lanes run the jobs."""

import asyncio
import math
import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from time import monotonic

from firm_core.errors import DatabaseError, DatabaseUnavailable
from firm_core.events import HookThread
from firm_core.roles import RoleLoop
from firm_core.text import counted
from firm_core.wakeups import COALESCE
from firm_queue.model.note import Note
from firm_queue.model.pace import MOST_CLAIMED, claim_limit, should_overlap
from firm_queue.roles.linker import Linker
from firm_queue.running import oversight
from firm_queue.running.announcer import Announcer
from firm_queue.running.event_loop import EventLoop
from firm_queue.running.floor import Floor
from firm_queue.running.heartbeat import Heartbeat
from firm_queue.running.host import Host
from firm_queue.running.lifespan import Lifespan
from firm_queue.running.pacer import Pacer
from firm_queue.running.tenure import Tenure
from firm_queue.runtime import Runtime
from firm_queue.store.claim import Request, has_work
from firm_queue.store.exchange import Reply

#: How often outcomes are written while jobs are still waiting for a slot.
_WATCH_INTERVAL = 0.01
#: Claims pause while this many hooks wait to be called, so that slow ones cannot fill the memory.
_HOOK_BACKLOG = 10_000
#: Behind a backlog that gives such claims, a linked job loses nothing by waiting for a poll.
_BUSY_CLAIM = 100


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
        self.lifespan = Lifespan(runtime.settings)
        self.role = RoleLoop("worker", self.tick, runtime.events)
        self._runtime = runtime
        self._settings = runtime.settings
        self._on_idle = on_idle
        self._loop = EventLoop(loop)
        lifespan = self.lifespan
        host = Host(worker_id, runtime.database, runtime.queue, lambda: lifespan.is_stopping)
        self._floor = Floor(runtime, host, self._loop, self.role.wake)
        self._oversight = oversight.Oversight(runtime, self._floor)
        self._hooks = HookThread(runtime.events, self._loop.run)
        self._announcer = Announcer(runtime, self._hooks.call)
        self._linker = Linker(runtime, self._announcer)
        self._pacer = Pacer()
        self._code = Request([], {})
        self._given_up_because = ""
        self._refused_at = math.inf
        self._said_stopping = False
        self._active_at = self._ready_until = 0.0
        self._claim_limit = MOST_CLAIMED

    def run(self) -> None:
        events, queues = self._runtime.events, ";".join(p.text for p in self._settings.queues)
        emit = partial(events.emit, call=partial(events.call, run=self._loop.run), worker=self.id)
        with closing(self._loop), closing(self._oversight):
            emit("worker_started", f"Worker {self.id} (pid {os.getpid()}) serves {queues}")
            heartbeat = Heartbeat(self._runtime).with_stand_in(self.id)
            self._tenure = Tenure(self._runtime, self.id, heartbeat, meanwhile=self._floor.start)
            wakeups = self._runtime.database.wakeups
            with closing(heartbeat), wakeups.calling(self._hear):
                self.role.run()
                self._leave()
            self._linker.finish(timeout=1)
            self._announcer.meter.close()
            self._hooks.finish(timeout=self.lifespan.time_for_hooks)
            ran = counted(self.lifespan.jobs, "job")
            emit("worker_stopped", f"Worker {self.id} stopped after {ran}")

    @property
    def is_ready(self) -> bool:
        """Whether it takes jobs, and has lately reached the database."""
        return not self.lifespan.is_stopping and monotonic() < self._ready_until

    def stop(self, grace: float | None = None) -> None:
        """Start nothing more, and end within `grace`. Safe in any thread or signal handler."""
        self.lifespan.stop(self._settings.shutdown_grace if grace is None else grace)
        self.role.wake()

    def tick(self) -> float | None:
        """An outage is waited out. Other errors end the worker, and its jobs are recovered."""
        if self._given_up_because:
            return None
        try:
            wait = self._work()
        except DatabaseUnavailable:
            raise
        except Exception as error:
            # A refusal may pass, as a full disk does. After any other error our books may be wrong.
            self._refused_at = min(self._refused_at, monotonic())
            lasting = monotonic() - self._refused_at > self._settings.dead_after
            if lasting or not isinstance(error, DatabaseError):
                self._given_up_because = "cannot go on after that error"
            raise
        self._refused_at = math.inf
        self._ready_until = monotonic() + 2 * self._settings.heartbeat_interval
        return wait

    def _work(self) -> float | None:
        pending = self._tenure.pending
        holds_jobs = self._floor.held or (pending and pending.outcomes)
        if self.lifespan.is_over or (self.lifespan.is_stopping and not holds_jobs):
            return None
        self._tenure.begin()
        if not pending:
            self._propose()
        if self._tenure.pending:
            reply = self._tenure.settle()
            if reply is None:
                self._given_up_because = "was presumed dead"
                return None
            if self._apply(reply):
                return 0
        self._floor.start()
        if not self._floor.held:
            self._on_idle()
        return self._wait()

    def _hear(self) -> None:
        self._active_at = monotonic()
        self.role.wake()

    def _propose(self) -> None:
        progress = self._oversight.look()  # first, as it may raise
        outcomes = self._floor.collect()
        self.lifespan.count(outcomes)
        if stopping := self.lifespan.is_stopping:
            self._say_stopping()
            self._floor.start_nothing_more()
        request = self._request(progress)
        if (
            outcomes
            or progress
            or request.started
            or request.visits
            or self._tenure.has_news(stopping=stopping)
            # Look before writing: an idle worker must not take SQLite's lock at each poll.
            or (request.wants and self._runtime.database.read(partial(has_work, request=request)))
        ):
            self._tenure.propose(outcomes, request, stopping=stopping)

    def _request(self, progress: list[tuple[str, Note]]) -> Request:
        runtime = self._runtime
        if len(self._code.known) != len(runtime.definitions):
            known = runtime.lanes()  # first, so that the rules cover all of them
            self._code = Request([], known, rules=runtime.rules(), rulebook=self._tenure.rulebook)
            self._oversight.follow_the_code()
        most = 0 if self._hooks.backlog > _HOOK_BACKLOG else self.lifespan.room(self._floor.held)
        code, pacer = self._code, self._pacer
        limit = min(self._claim_limit, pacer.most_claimed) if most is None or most > 0 else 0
        wants = self._floor.wants(limit, overlapping=pacer.may_overlap)
        news = pacer.started(), pacer.visits(), progress
        return Request(pacer.widened(wants), code.known, most, code.rules, code.rulebook, *news)

    def _apply(self, reply: Reply) -> bool:
        """Returns whether to go straight on to the next tick."""
        took, stopping = monotonic() - reply.alive_at, self.lifespan.is_stopping
        if reply.paused:
            self._floor.pause(reply.paused)
        safe_until = 0 if stopping else reply.alive_at + self._settings.stall_timeout
        claims = reply.admission.claims
        self._floor.receive(claims, self._code.known, safe_until)
        self._pacer.hear(reply)
        self._announcer.outcomes(reply.recorded)
        claimed = sum(map(len, claims))
        if reply.has_links and claimed < _BUSY_CLAIM:
            self._linker.ask()
        if stopping:
            return not self._floor.held
        if claimed or any(reply.admission.refused):
            self._active_at = monotonic()
            self._claim_limit = claim_limit(self._claim_limit, took)
        if self._pacer.is_sifting:
            return True
        may_overlap = self._pacer.may_overlap and not self._runtime.database.is_resting
        return may_overlap and should_overlap(claimed, took)

    def _wait(self) -> float:
        # After news or work, look again soon: wake-ups are coalesced, and may precede their commit.
        since_active = monotonic() - self._active_at
        return min(
            max(since_active / 2, 0.002) if since_active < 2 * COALESCE else math.inf,
            _WATCH_INTERVAL if self._floor.needs_watching else math.inf,
            oversight.INTERVAL if self._floor.held else math.inf,
            self._settings.poll_interval,
            self._tenure.heartbeat.due_in,
            self._pacer.due_in,
            self.lifespan.time_left,
        )

    def _leave(self) -> None:
        outcomes = self._floor.close()
        if reason := self._given_up_because:
            self._say("worker_lost", f"{reason}, so it has stopped the jobs that it held")
            return
        self._say_stopping()
        self.lifespan.count(outcomes)
        try:
            recorded, cut_short = self._tenure.leave(outcomes)
        except DatabaseError as error:
            self._runtime.events.error(f"Worker {self.id} could not hand its jobs back", error)
            return
        self._announcer.outcomes(recorded)
        if cut_short:
            news = f"put {counted(cut_short, 'unfinished job')} back"
            self._say("jobs_recovered", news, count=cut_short)

    def _say_stopping(self) -> None:
        if not self._said_stopping:
            self._said_stopping = True
            self._say("worker_stopping", f"is stopping, because {self.lifespan.reason}")

    def _say(self, event: str, news: str, **details: object) -> None:
        self._announcer.emit(event, f"Worker {self.id} {news}", worker=self.id, **details)
