"""The row of a unique job, from its enqueue until it starts.

A caller who is given a twin keeps that row locked until they commit, and no worker starts the twin
meanwhile. So it does see what the caller wrote.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa

from firm_core import keys
from firm_core.primitives import Fetch, Keyed, Move
from firm_core.sql import constant, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.schema import uniques

#: A job's id, name and unique key.
Identity = tuple[str, str, str | None]

_COLUMNS = [uniques.c.job_id, uniques.c.not_before]
_READ = Fetch(uniques, _COLUMNS)
_LOCK = Fetch(uniques, _COLUMNS, locking=True)
_TRY = Fetch(uniques, _COLUMNS, locking=True, skip_locked=True)
_TIMES = Fetch(uniques, [*_COLUMNS, uniques.c.is_retimed])
_DELETE = Move(Keyed(uniques), None)
_HAND_OVER = Statement(
    sa.update(uniques)
    .where(uniques.c.id == param("key", uniques.c.id))
    .values(job_id=param("owner", uniques.c.job_id), not_before=constant(0), is_retimed=constant(0))
)
_VACANT = "-"


def key_of(job_name: str, unique: str) -> str:
    return keys.hashed("unique", job_name, unique)


def owners(tx: Transaction, wanted: Collection[str], *, locking: bool = False) -> dict[str, str]:
    rows = tx.fetch(_LOCK if locking else _READ, sorted(wanted))
    return {key: job for key, job, _ in rows if job != _VACANT}


def keys_of(tx: Transaction, jobs: Iterable[Identity]) -> dict[str, str]:
    """Of those that have not started. One that has run has no row, or the row is a later twin's."""
    given = {job: key_of(name, unique) for job, name, unique in jobs if unique}
    found = owners(tx, set(given.values()))
    return {job: key for job, key in given.items() if found.get(key) == job}


def lock_those_of(tx: Transaction, jobs: Iterable[Identity]) -> dict[str, str]:
    """`keys_of`, waiting for any caller who holds one."""
    seen = keys_of(tx, jobs)
    locked = owners(tx, seen.values(), locking=True)
    return {job: key for job, key in seen.items() if locked.get(key) == job}


def acquire(tx: Transaction, candidates: Mapping[str, str]) -> dict[str, str]:
    """Give each key to its candidate if it is free. Returns the owners, all locked."""
    tx.insert_or_lock(uniques, [(key, candidates[key], 0, 0) for key in sorted(candidates)])
    found = owners(tx, candidates, locking=True)
    for key in candidates.keys() - found.keys():
        tx.run(_HAND_OVER, {"key": key, "owner": candidates[key]})
    return {**candidates, **found}


def try_to_lock(tx: Transaction, wanted: Collection[str]) -> dict[str, int]:
    """Those that no caller holds, each with the time before which its job must not start."""
    return {key: moment for key, _, moment in tx.fetch(_TRY, sorted(wanted))}


def new_times(tx: Transaction, wanted: Collection[str]) -> dict[str, tuple[str, int]]:
    """The job and the time of each key whose job has yet to be moved after a debounce."""
    rows = tx.fetch(_TIMES, sorted(wanted))
    return {key: (job, due) for key, job, due, is_retimed in rows if is_retimed}


def queue_to_free(tx: Transaction, key: str, job_id: str) -> None:
    """Wait in line with the callers. If one always holds the row, trying for it never works."""
    for _, owner, not_before in tx.fetch(_LOCK, [key]):
        if owner == job_id and not_before <= tx.now():
            # The row stays. If InnoDB purged it under those who wait for it, they would deadlock.
            tx.run(_HAND_OVER, {"key": key, "owner": _VACANT})


def free(tx: Transaction, locked: Sequence[str]) -> None:
    if locked:
        tx.transfer(_DELETE, {"keys": sorted(locked)})
