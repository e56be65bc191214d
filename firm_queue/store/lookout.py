"""Keeps a busy worker's surveys cheap while an old snapshot holds on to the rows of past claims.

A survey reads past all of those to reach the first job. Once that is slow, most surveys go on from
the last one, and a whole one, which would find a more urgent job, takes a fixed share of the time.
"""

from time import monotonic

from firm_core.transactions import Transaction
from firm_queue.store.find import Survey, survey

_SLOW = 0.003
_REST_PER_SECOND_SURVEYED = 5


class Lookout:
    def __init__(self) -> None:
        self._last: Survey | None = None
        self._took = self._rests_until = 0.0

    def survey(self, tx: Transaction, *, is_busy: bool) -> Survey:
        if is_busy and monotonic() < self._rests_until:
            self._last = survey(tx, self._last)
            if self._last.lanes:
                return self._last
        began = monotonic()
        self._last = survey(tx)
        took, ended = self._took, monotonic()
        self._took = ended - began
        took = min(took, self._took)  # once may be chance
        self._rests_until = ended + _REST_PER_SECOND_SURVEYED * took if took > _SLOW else 0
        return self._last
