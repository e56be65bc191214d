"""A lane runs one pool's jobs of one kind: `def` jobs on threads, or `async def` jobs as tasks."""

import asyncio
import queue
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from time import monotonic
from typing import Any

from firm_queue.errors import Interrupted
from firm_queue.model.job import LOOP, THREAD
from firm_queue.model.outcome import Claim, Outcome, Stop, released
from firm_queue.model.pace import jobs_ahead
from firm_queue.model.selection import Pool
from firm_queue.running import own_commit
from firm_queue.running.attempt import Attempts
from firm_queue.running.event_loop import EventLoop
from firm_queue.running.interrupt import PATIENCE, cancel, interrupt, whereabouts

#: Jobs that have waited this long for a slot are better off with another worker.
_STALL = 0.25


class Lane(ABC):
    """The worker's loop calls the public methods. Jobs touch only the buffer and the outcomes."""

    kind: int

    def __init__(
        self, pool: Pool, slots: int, attempts: Attempts, wake: Callable[[], None]
    ) -> None:
        self.pool = pool
        self.slots = slots
        #: Claims that were handed in, and whose outcomes have not been collected.
        self.held = 0
        self._attempts = attempts
        self._wake = wake
        self._buffer: queue.SimpleQueue[Claim | None] = queue.SimpleQueue()
        self._accepted: list[Claim] = []
        self._outcomes: deque[Outcome] = deque()
        self._ahead = 0
        self._fed_at = 0.0
        self._abandoned = False
        #: By the `id()` of each claim. Whoever takes an entry out delivers that claim's outcome.
        self._running: dict[int, tuple[Claim, Any]] = {}

    @property
    def room(self) -> int:
        return self.slots + self._ahead - self.held

    @property
    def has_waiting(self) -> bool:
        return not self._buffer.empty()

    def accept(self, claims: Sequence[Claim]) -> None:
        self.held += len(claims)
        self._accepted += claims
        self._fed_at = monotonic()

    def start(self) -> None:
        """Let the accepted claims run."""
        if self._accepted:
            for claim in self._accepted:
                self._buffer.put(claim)
            self._accepted = []
            self._occupy_slots()

    def rest(self) -> None:
        """The queue is empty, and the last jobs' pace says nothing about the next ones'."""
        if not self.held:
            self._ahead = 0

    def collect(self) -> list[Outcome]:
        outcomes = [self._outcomes.popleft() for _ in range(len(self._outcomes))]
        self.held -= len(outcomes)
        if runs := [outcome for outcome in outcomes if outcome.ended]:
            self._ahead = jobs_ahead(runs, self._ahead)
        if self.has_waiting and monotonic() - self._fed_at > _STALL and not self._abandoned:
            self._ahead = 0
            outcomes += self.take_back()
        return outcomes

    def take_back(self, only: Callable[[Claim], bool] = lambda claim: True) -> list[Outcome]:
        """Release claims that have not started."""
        waiting = []
        with suppress(queue.Empty):
            while claim := self._buffer.get_nowait():
                waiting.append(claim)
        waiting += self._accepted
        self._accepted = [claim for claim in waiting if not only(claim)]
        self.held -= len(waiting) - len(self._accepted)
        return [released(claim) for claim in waiting if only(claim)]

    def running(self) -> list[Claim]:
        """Those that have a slot. An isolated one has not `started` while its process does."""
        return [claim for claim, _ in list(self._running.values())]

    def stop(self, claim: Claim, why: Stop) -> None:
        """Any thread may call it, for a claim of any lane."""
        if id(claim) in self._running and not claim.stop:
            claim.stop, claim.safe_until = why, 0
            self._stop(claim)

    def close(self) -> None:
        """Stop what is still running. Only a job that manages to finish is heard from again."""
        self._abandoned = True
        self.take_back()
        for claim, _ in list(self._running.values()):
            claim.stop, claim.safe_until = claim.stop or "lost", 0
            self._stop(claim)

    def _deliver(self, outcome: Outcome) -> None:
        if self._abandoned and outcome.state != "finished" and outcome.claim.stop == "lost":
            outcome = released(outcome.claim)
        self._outcomes.append(outcome)
        # While jobs are waiting the worker comes by on its own, and takes many outcomes at once.
        if self._buffer.empty():
            self._wake()

    @abstractmethod
    def _occupy_slots(self) -> None:
        """Put free slots to work on the buffer."""

    @abstractmethod
    def _stop(self, claim: Claim) -> None:
        """Interrupt its run, and free its slot within `PATIENCE`, whatever the job does."""


class ThreadLane(Lane):
    kind = THREAD

    def __init__(
        self, pool: Pool, slots: int, attempts: Attempts, wake: Callable[[], None]
    ) -> None:
        super().__init__(pool, slots, attempts, wake)
        self._threads = 0

    def close(self) -> None:
        super().close()
        for _ in range(self._threads):
            self._buffer.put(None)

    def _occupy_slots(self) -> None:
        while self._threads < min(self.slots, self.held):
            self._threads += 1
            _JobThread(target=self._serve, name=f"firm-job-{self._threads}", daemon=True).start()

    def _serve(self) -> None:
        me, run, running = threading.current_thread(), self._attempts.run, self._running
        assert isinstance(me, _JobThread)
        with suppress(Interrupted):
            while claim := self._buffer.get():
                running[id(claim)] = (claim, me)
                outcome = Context().run(run, claim)
                if not running.pop(id(claim), None):
                    me.last_outcome = outcome
                    return
                self._deliver(outcome)

    def _stop(self, claim: Claim) -> None:
        if entry := self._running.pop(id(claim), None):
            _JobThread(target=self._take_over, args=entry, name=entry[1].name, daemon=True).start()

    def _take_over(self, claim: Claim, thread: _JobThread) -> None:
        where = whereabouts(thread)
        interrupt(thread)
        own_commit.abort(claim)
        thread.join(PATIENCE)
        self._deliver(thread.last_outcome or self._attempts.stopped(claim, where))
        self._serve()


class _JobThread(threading.Thread):
    #: Set as it ends, when another has taken over its slot.
    last_outcome: Outcome | None = None


class LoopLane(Lane):
    kind = LOOP

    def __init__(
        self, pool: Pool, slots: int, attempts: Attempts, wake: Callable[[], None], loop: EventLoop
    ) -> None:
        super().__init__(pool, slots, attempts, wake)
        self._loop = loop

    def _occupy_slots(self) -> None:
        self._loop.get().call_soon_threadsafe(self._fill)

    def _fill(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while len(self._running) < self.slots and (claim := self._buffer.get_nowait()):
                # Not create_task: an application's eager task factory would recurse through here.
                task = asyncio.Task(self._serve(claim), loop=loop, context=Context())
                self._running[id(claim)] = (claim, task)
        except queue.Empty:
            pass

    async def _serve(self, claim: Claim) -> None:
        outcome = await self._attempts.run_async(claim)
        if self._running.pop(id(claim), None):
            self._deliver(outcome)
            self._fill()

    def _stop(self, claim: Claim) -> None:
        self._loop.get().call_soon_threadsafe(self._cancel, claim)

    def _cancel(self, claim: Claim) -> None:
        if entry := self._running.get(id(claim)):
            cancel(entry[1])
            asyncio.get_running_loop().call_later(PATIENCE, self._give_up, claim)

    def _give_up(self, claim: Claim) -> None:
        if self._running.pop(id(claim), None):
            self._deliver(self._attempts.stopped(claim, ""))
            self._fill()
