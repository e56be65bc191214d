"""Decides, before anything is added, which jobs have a twin and which are over a limit.

A refusal is a value and no failed statement, so a caller's transaction stays usable.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from firm_core import keys
from firm_core.errors import ConfigurationError, FirmError
from firm_core.primitives import Expression, Keyed, Move
from firm_core.sql import constant, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.errors import LimitReached
from firm_queue.model.job import Cap, Ties
from firm_queue.model.semaphore import Tally, Window
from firm_queue.schema import blocked, claimed, dependent, failed, limited, places, ready, scheduled
from firm_queue.store import uniques
from firm_queue.store.release import labels_of
from firm_queue.store.semaphores import Semaphores


class Candidate(NamedTuple):
    id: str
    name: str
    ties: Ties


@dataclass
class Verdicts:
    """By the id that each job would have had."""

    twins: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, LimitReached] = field(default_factory=dict)
    #: With this, no job is to be added.
    refusal: FirmError | None = None


def _found_in(table: sa.Table) -> Expression:
    return sa.select(constant(1)).where(table.c.job_id == places.c.job_id).scalar_subquery()


_NOT_WAITING = Statement(
    sa.select(places.c.id, _found_in(claimed), _found_in(failed)).where(
        places.c.semaphore == param("key", places.c.semaphore),
        sa.func.coalesce(*map(_found_in, (ready, scheduled, limited, blocked, dependent))).is_(
            None
        ),
    )
)
_DELETE = Move(Keyed(places), None)


def screen(tx: Transaction, candidates: Sequence[Candidate], *, is_callers: bool) -> Verdicts:
    verdicts = Verdicts()
    if not candidates:
        return verdicts
    # Labels first: a caller holds one through several enqueues, each with a key of its own.
    counting = _Counting(tx, capped) if (capped := [c for c in candidates if c.ties.caps]) else None
    owned = _find_twins(tx, candidates, verdicts, is_callers)
    verdicts.refusal = _changes_label(tx, capped, verdicts.twins)
    if counting and not verdicts.refusal:
        counting.decide(verdicts)
    unused = [key for key, job in owned.items() if verdicts.refusal or job in verdicts.dropped]
    uniques.free(tx, unused)
    return verdicts


def recount(tx: Transaction, key: str, tally: Tally) -> tuple[int, int]:
    """Forget the jobs that have ended. Returns how many of the others are claimed, and failed.

    It goes by what has left, so a job that an old snapshot cannot see still counts as waiting.
    """
    rows = tx.rows(_NOT_WAITING, {"key": key})
    if ended := sorted(place for place, *states in rows if not any(states)):
        tally.places -= tx.transfer(_DELETE, {"keys": ended})
    return sum(bool(row[1]) for row in rows), sum(bool(row[2]) for row in rows)


def _find_twins(
    tx: Transaction, candidates: Sequence[Candidate], verdicts: Verdicts, is_callers: bool
) -> dict[str, str]:
    """Returns the keys that went to new jobs."""
    keyed = [(uniques.key_of(c.name, c.ties.unique), c) for c in candidates if c.ties.unique]
    firsts = {key: one.id for key, one in reversed(keyed)}
    # With nothing of the caller's still to commit, a twin need not be held back.
    replacing = {key for key, one in keyed if one.ties.replace}
    owners = {} if is_callers else uniques.owners(tx, firsts.keys() - replacing)
    owners |= uniques.acquire(tx, {key: job for key, job in firsts.items() if key not in owners})
    verdicts.twins = {one.id: owners[key] for key, one in keyed if owners[key] != one.id}
    return {key: job for key, job in firsts.items() if owners[key] == job}


def _changes_label(
    tx: Transaction, capped: Sequence[Candidate], twins: Mapping[str, str]
) -> FirmError | None:
    """A twin stays counted where it was enqueued, so new arguments must not take it elsewhere."""
    replacing = [one for one in capped if one.ties.replace and one.id in twins]
    known = labels_of(tx, sorted({twins[one.id] for one in replacing}))
    known |= {one.id: [cap.label for cap in one.ties.caps] for one in capped if replacing}
    for job, name, ties in replacing:
        if (had := known[twins[job]]) and any(cap.label not in had for cap in ties.caps):
            return ConfigurationError(
                f"These arguments would put the waiting {name} under another limit's label. "
                "Make the label part of unique=."
            )
    return None


class _Counting:
    def __init__(self, tx: Transaction, capped: Sequence[Candidate]) -> None:
        self._tx = tx
        self._capped = capped
        self._semaphores = Semaphores(tx)
        labels = {cap.label for one in capped for cap in one.ties.caps}
        self._semaphores.reserve({Tally.key(label): Tally(label) for label in labels})
        self._tallies = {one.label: one for one in self._semaphores.of(Tally).values()}
        self._recounted: dict[str, tuple[int, int]] = {}
        self._placed: dict[str, list[str]] = defaultdict(list)
        self._paced: Counter[tuple[str, int]] = Counter()

    def decide(self, verdicts: Verdicts) -> None:
        for job, _, ties in (one for one in self._capped if one.id not in verdicts.twins):
            reached = [(cap, error) for cap in ties.caps if (error := self._reached(cap))]
            verdicts.refusal = next((error for cap, error in reached if not cap.drop), None)
            if verdicts.refusal:
                break
            if reached:
                verdicts.dropped[job] = reached[0][1]
                continue
            for label in {cap.label for cap in ties.caps if cap.waiting or cap.total}:
                self._placed[label].append(job)
            self._paced.update({(cap.label, cap.rate[1]) for cap in ties.caps if cap.rate})
        else:
            self._count_them()
        self._semaphores.save()

    def _reached(self, cap: Cap) -> LimitReached | None:
        tally, added = self._tallies[cap.label], len(self._placed[cap.label])
        for kind, most in (("waiting", cap.waiting), ("total", cap.total)):
            if most is not None and tally.places + added >= most:
                if cap.label not in self._recounted:
                    self._recounted[cap.label] = recount(self._tx, Tally.key(cap.label), tally)
                running, ended = self._recounted[cap.label]
                if tally.places + added - ended - (running if kind == "waiting" else 0) >= most:
                    return LimitReached(cap.label, kind, f"{most:,}")
        if cap.rate:
            count, length = cap.rate
            window = tally.windows.get(length) or Window()
            if window.total + self._paced[cap.label, length] >= count:
                left = window.parts[0][0] - self._semaphores.now if window.parts else length
                size = f"{count:,} in {length / 1e6:g} s"
                return LimitReached(cap.label, "enqueue_rate", size, left / 1e6)
        return None

    def _count_them(self) -> None:
        rows = []
        for label, jobs in self._placed.items():
            self._tallies[label].places += len(jobs)
            key = Tally.key(label)
            rows += [(keys.hashed(key, job), job, key) for job in jobs]
        for start in range(0, len(rows), 10_000):
            self._tx.insert_many(places, rows[start : start + 10_000])
        for (label, length), count in self._paced.items():
            window = self._tallies[label].windows.setdefault(length, Window())
            window.add(self._semaphores.now, length, count)
