"""All the jobs that a worker holds, between their claim and the writing of their outcome."""

from collections.abc import Callable, Collection, Mapping, Sequence
from time import monotonic, sleep

from firm_queue.model.crashes import runs_alone_at
from firm_queue.model.outcome import Claim, Outcome, Stop, released
from firm_queue.running.attempt import Attempts
from firm_queue.running.event_loop import EventLoop
from firm_queue.running.host import Host
from firm_queue.running.isolation import Isolation
from firm_queue.running.lanes import Lane, LoopLane, ThreadLane
from firm_queue.runtime import Runtime
from firm_queue.store.claim import Want

#: How long a job that must run alone waits for the others to end. One of them may be hung.
_WAIT_TO_BE_ALONE = 5
#: How long an interrupted job gets for its `finally` blocks.
_WAIT_AFTER_INTERRUPT = 0.5


class Floor:
    def __init__(
        self, runtime: Runtime, host: Host, loop: EventLoop, wake: Callable[[], None]
    ) -> None:
        settings, attempts = runtime.settings, Attempts(runtime, host, loop.run)
        self._isolation = Isolation(runtime, host, attempts)
        if settings.isolation:
            attempts.elsewhere = self._isolation.run
        self._runs_alone_at = runs_alone_at(settings.crash_limit)
        self._lanes: list[Lane] = []
        for pool in settings.queues:
            self._lanes += [
                ThreadLane(pool, pool.threads or settings.threads, attempts, wake),
                LoopLane(pool, pool.concurrency or settings.concurrency, attempts, wake, loop),
            ]
        self._wanting: list[Lane] = []
        self._unstarted: list[Outcome] = []
        #: The job that is suspected of crashing workers, and its lane until it has started there.
        self._suspect: Claim | None = None
        self._suspects_lane: Lane | None = None
        self._suspect_waits_until = 0.0

    @property
    def held(self) -> int:
        waiting = len(self._unstarted) + bool(self._suspects_lane)
        return waiting + sum(lane.held for lane in self._lanes)

    @property
    def needs_watching(self) -> bool:
        """Whether something will need doing that no job's end will announce."""
        return bool(self._unstarted) or any(lane.has_waiting for lane in self._lanes)

    def wants(self, most: int, *, overlapping: bool) -> list[Want]:
        """What to claim next, up to `most` jobs a lane. The claims for it go to `receive`."""
        self._wanting, wants = [], []
        for lane in [] if self._suspect else self._lanes:
            count = min(lane.room, most)
            if count > 0 and (overlapping or not lane.has_waiting):
                self._wanting.append(lane)
                wants.append(Want(lane.pool, lane.kind, count))
        return wants

    def receive(
        self, claims: Sequence[Sequence[Claim]], known: Mapping[str, int], safe_until: float
    ) -> None:
        runnable = [
            (lane, [claim for claim in some if self._admit(lane, claim, known, safe_until)])
            for lane, some in zip(self._wanting, claims, strict=True)
        ]
        for lane, some in runnable:
            if self._suspect:
                self._unstarted += map(released, some)
            elif some:
                lane.accept(some)
            else:
                lane.rest()
        if self._suspects_lane:
            self._take_back_buffers()
            self._start_suspect(safe_until)

    def start(self) -> None:
        """Let what has been received run."""
        for lane in self._lanes:
            lane.start()

    def collect(self) -> list[Outcome]:
        outcomes, self._unstarted = self._unstarted, []
        for lane in self._lanes:
            outcomes += lane.collect()
        if self._suspect and any(outcome.claim is self._suspect for outcome in outcomes):
            self._suspect = None
        return outcomes

    def running(self) -> list[Claim]:
        return [claim for lane in self._lanes for claim in lane.running()]

    def stop(self, claim: Claim, why: Stop) -> None:
        for lane in self._lanes:
            lane.stop(claim, why)

    def pause(self, queues: Collection[str]) -> None:
        for lane in self._lanes:
            self._unstarted += lane.take_back(lambda claim: claim.queue in queues)

    def start_nothing_more(self) -> None:
        self._take_back_buffers()
        if self._suspect and self._suspects_lane:
            self._unstarted.append(released(self._suspect))
            self._suspects_lane = None

    def close(self) -> list[Outcome]:
        """Interrupt the jobs that still run, and return the outcomes that are left."""
        for lane in self._lanes:
            lane.close()
        outcomes, deadline = self.collect(), monotonic() + _WAIT_AFTER_INTERRUPT
        while self.held and monotonic() < deadline:
            sleep(0.01)
            outcomes += self.collect()
        self._isolation.close()
        return outcomes

    def _admit(self, lane: Lane, claim: Claim, known: Mapping[str, int], safe_until: float) -> bool:
        """Whether the job simply runs in `lane`. If not, this deals with it."""
        kind = known.get(claim.name)
        claim.safe_until = safe_until
        if kind is None:
            self._unstarted.append(Outcome(claim, "blocked"))
        elif kind != lane.kind:  # a deploy has turned a `def` into an `async def`, or back
            claim.lane = kind
            self._unstarted.append(released(claim))
        elif claim.crashes >= self._runs_alone_at and not self._suspect:
            self._suspect, self._suspects_lane = claim, lane
            self._suspect_waits_until = monotonic() + _WAIT_TO_BE_ALONE
        else:
            claim.lane = lane.kind
            return True
        return False

    def _take_back_buffers(self) -> None:
        for lane in self._lanes:
            self._unstarted += lane.take_back()

    def _start_suspect(self, safe_until: float) -> None:
        """Called just after a commit, so if it is the only job held, the database agrees."""
        assert self._suspect
        assert self._suspects_lane
        if self.held == 1 or monotonic() > self._suspect_waits_until:
            self._suspect.safe_until = safe_until
            self._suspects_lane.accept([self._suspect])
            self._suspects_lane = None
