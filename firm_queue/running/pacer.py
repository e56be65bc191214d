"""What a worker remembers of limits from one exchange to the next."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from time import monotonic

from firm_queue.model.outcome import Claim
from firm_queue.model.pace import MOST_CLAIMED
from firm_queue.store.claim import Want
from firm_queue.store.exchange import Reply

#: A start is reported this much later, so that the job's first lines fall inside its window.
_SETTLE = 0.01
#: Rates that open later than this are left to the dispatcher.
_NEAR = 5
_SIFT_GROWTH = 4
#: The smaller a claim, the fewer of its jobs share a label and so must be blocked.
_AMONG_WAITERS = 250


class Pacer:
    def __init__(self) -> None:
        #: Jobs that hold slots are better finished first, as the next claim's may need those.
        self.may_overlap = True
        self.most_claimed = MOST_CLAIMED
        self._starting: dict[str, Claim] = {}
        self._visits: dict[str, float] = {}
        self._spare: dict[tuple[object, int], int] = {}
        self._wants: Sequence[Want] = ()

    @property
    def due_in(self) -> float:
        soonest = min(self._visits.values(), default=math.inf) - monotonic()
        return max(0, min(soonest, _SETTLE if self._starting else math.inf))

    @property
    def is_sifting(self) -> bool:
        return any(self._spare.values())

    def widened(self, wants: Sequence[Want]) -> Sequence[Want]:
        """Behind a backlog of jobs that must wait, claim more and more, to get past it."""
        self._wants = wants
        if not self._spare:
            return wants
        return [replace(one, spare=self._spare.get((one.pool, one.lane), 0)) for one in wants]

    def started(self) -> list[Claim]:
        """The jobs under a rate that have started since the last call."""
        until = monotonic() - _SETTLE
        found = [claim for claim in self._starting.values() if 0 < claim.started <= until]
        return [self._starting.pop(claim.id) for claim in found]

    def visits(self) -> list[str]:
        """The semaphores to lock first in the next exchange."""
        now = monotonic()
        due = [key for key, moment in self._visits.items() if moment <= now]
        for key in due:
            del self._visits[key]
        return due

    def hear(self, reply: Reply) -> None:
        admission, now = reply.admission, monotonic()
        for outcome in reply.recorded if self._starting else ():
            self._starting.pop(outcome.claim.id, None)
        self._visits |= {key: now + wait for key, wait in reply.opening.items() if wait < _NEAR}
        self._visits |= dict.fromkeys(admission.busy, now)
        self._spare = {}
        if self._wants:
            held = chain.from_iterable(admission.claims if admission.refused else ())
            self.most_claimed = _AMONG_WAITERS if any(admission.refused) else MOST_CLAIMED
            self.may_overlap = not any(claim.slots or claim.group for claim in held)
        for want, kept, refused in zip(
            self._wants, admission.claims, admission.refused, strict=False
        ):
            self._starting |= {claim.id: claim for claim in kept if claim.is_paced}
            if refused > _SIFT_GROWTH * len(kept):
                spare = min(_SIFT_GROWTH * refused, MOST_CLAIMED) - want.count
                self._spare[want.pool, want.lane] = max(spare, 1)
