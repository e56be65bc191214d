"""A worker's one transaction: it beats, records many outcomes and claims many jobs."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from firm_core.transactions import Transaction
from firm_queue.model.outcome import Outcome
from firm_queue.store import notes, register, release
from firm_queue.store.admit import Admission, admit
from firm_queue.store.claim import Request, claim
from firm_queue.store.conclude import conclude
from firm_queue.store.lookout import Lookout
from firm_queue.store.record import record
from firm_queue.store.semaphores import Semaphores

#: Outcomes in one exchange, which only a backlog of short jobs gives.
_MANY = 100


@dataclass(frozen=True)
class Reply:
    recorded: list[Outcome]
    admission: Admission
    #: Whether it has left jobs ready that were blocked.
    has_called: bool
    #: Whether it has ended a member of a batch, or a job that another waits for.
    has_links: bool
    #: The seconds until each of some labels' rates has room for a waiter.
    opening: Mapping[str, float]
    paused: Collection[str]
    #: A monotonic time from before the heartbeat.
    alive_at: float


@dataclass
class Exchange:
    """Can be run again after any error, until it is known to have committed."""

    worker_id: str
    dead_after: float
    #: Called as the long statements begin, for work that can go on while the database does its own.
    meanwhile: Callable[[], None]
    lookout: Lookout
    number: int
    outcomes: Sequence[Outcome]
    request: Request
    stopping: bool
    _last_try: Reply | None = None

    def run(self, tx: Transaction) -> Reply | None:
        """Returns None if the worker has been presumed dead, and so owns nothing."""
        alive_at = time.monotonic()
        if not register.advance(tx, self.worker_id, self.dead_after, self.number, self.stopping):
            if self._last_try and register.beat(tx, self.worker_id, self.dead_after):
                # The last try did commit, and only the reply was lost.
                return replace(self._last_try, alive_at=alive_at)
            return None
        self.meanwhile()
        request, semaphores = self.request, Semaphores(tx)
        recorded = record(tx, self.worker_id, self.outcomes)
        # First, so that the waiters who are next compete for the threads that have come free.
        release.after_runs(tx, semaphores, recorded, request.started, request.visits)
        survey = self.lookout.survey(tx, is_busy=len(self.outcomes) >= _MANY)
        notes.write(tx, request.progress)
        has_links = conclude(tx, recorded, any_awaited=survey.any_awaited)
        claims = claim(tx, survey, self.worker_id, request)
        admission = admit(tx, semaphores, self.worker_id, request, claims)
        semaphores.save()
        kept = (one.id for some in admission.claims for one in some)
        has_called = bool(semaphores.called and semaphores.called.difference(kept))
        has_links |= conclude(tx, admission.outcomes)
        recorded += admission.outcomes
        self._last_try = Reply(
            recorded,
            admission,
            has_called,
            has_links,
            semaphores.openings(),
            survey.paused,
            alive_at,
        )
        return self._last_try
