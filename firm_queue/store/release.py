"""Free the slots and the turns of jobs that have left a worker, or the queue."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

from firm_core.primitives import Fetch
from firm_core.transactions import Transaction
from firm_queue.model.outcome import Claim, Outcome
from firm_queue.model.semaphore import Semaphore, Slots, Turn
from firm_queue.schema import labels
from firm_queue.store import groups
from firm_queue.store.semaphores import Semaphores

_LABELS = Fetch(labels, [labels.c.label])
#: A job that fails, or is to run again, keeps its group's turn.
_ENDS = ("finished", "discarded", "cancelled")


def labels_of(tx: Transaction, ids: Sequence[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for job, label in tx.fetch(_LABELS, ids):
        found[job].append(label)
    return found


def after_runs(
    tx: Transaction,
    semaphores: Semaphores,
    outcomes: Sequence[Outcome],
    started: Sequence[Claim] = (),
    also: Iterable[str] = (),
) -> None:
    """Takes the transaction's first locks, with those that it `also` needs."""
    tied = [one for one in outcomes if one.claim.slots or one.claim.group]
    if not (tied or started or also):
        return
    ended = {one.claim.id: one.claim.group for one in tied if one.state in _ENDS}
    holders = [*started, *(one.claim for one in tied)]
    _lock(semaphores, [*also, *(key for claim in holders for key in claim.slots)], ended)
    _leave_groups(tx, semaphores, ended)
    slots, now = semaphores.of(Slots), semaphores.now
    for claim in started:
        for key in slots.keys() & claim.slots:
            slots[key].start(claim.id, now)
    for outcome in tied:
        claim = outcome.claim
        comes_back = outcome.state == "ready" and not outcome.ended
        for key in claim.slots:
            if key in slots:
                slots[key].leave(
                    claim.id, now, has_started=claim.started > 0, comes_back=comes_back
                )
    semaphores.call_waiters()


def after_recovery(tx: Transaction, outcomes: Sequence[Outcome]) -> None:
    """Their worker cannot tell us their slots, nor whether they started."""
    found = labels_of(tx, [one.claim.id for one in outcomes])
    for outcome in outcomes:
        outcome.claim.slots = tuple(map(Slots.key, found[outcome.claim.id]))
        outcome.claim.started = 1
    outside_an_exchange(tx, outcomes)


def outside_an_exchange(tx: Transaction, outcomes: Sequence[Outcome]) -> None:
    after_runs(tx, semaphores := Semaphores(tx), outcomes)
    semaphores.save()


class Removal:
    """Of waiting or failed jobs, each given with its group. Making it takes their semaphores."""

    def __init__(self, tx: Transaction, jobs: Mapping[str, str | None]) -> None:
        self._tx = tx
        self._groups = jobs
        found = labels_of(tx, list(jobs))
        self._keys = {job: list(map(Slots.key, listed)) for job, listed in found.items()}
        self._semaphores = Semaphores(tx)
        _lock(self._semaphores, chain.from_iterable(self._keys.values()), jobs)

    def finish(self, removed: Collection[str]) -> None:
        _leave_groups(self._tx, self._semaphores, {job: self._groups.get(job) for job in removed})
        for job in removed:
            for slots in self._semaphores.of(Slots, self._keys.get(job, ())).values():
                slots.withdraw(job)
        self._semaphores.save()


def _lock(semaphores: Semaphores, keys: Iterable[str], jobs: Mapping[str, str | None]) -> None:
    # A group's row is made if need be: its maker may be about to pick this very job as the head.
    wanted: dict[str, Semaphore | None] = dict.fromkeys(keys)
    semaphores.lock(wanted | {Turn.key(group): Turn(group) for group in jobs.values() if group})


def _leave_groups(tx: Transaction, semaphores: Semaphores, jobs: Mapping[str, str | None]) -> None:
    groups.leave(tx, grouped := {job for job, group in jobs.items() if group})
    for turn in semaphores.of(Turn).values():
        if turn.head in grouped:
            turn.head = None
