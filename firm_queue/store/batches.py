"""A batch's row, the folding of its counts, and its callbacks.

An exchange never touches the row. Its lock keeps a batch from ending while members are added.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from firm_core import keys
from firm_core.batches import batches as in_parts
from firm_core.errors import FirmError
from firm_core.primitives import Fetch, Keyed, Move, Scan, Take
from firm_core.quantities import from_moment, microseconds
from firm_core.sql import constant, now, one_of, param
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction
from firm_queue.errors import GONE, BatchEnded, BatchNotFound
from firm_queue.model.batch import Batch, Callbacks, Counts, as_callback
from firm_queue.model.job import PreparedJob
from firm_queue.model.note import encoded
from firm_queue.schema import batch_counts, batches, jobs
from firm_queue.store import enqueue

_AT_ONCE = 500


class _Row(NamedTuple):
    id: str
    name: str | None
    created_at: int
    ended_at: int | None
    idle_since: int | None
    callbacks: str


_COLUMNS = list(batches.c)[1:]
_READ = Fetch(batches, _COLUMNS)
_LOCK = Fetch(batches, _COLUMNS, locking=True)
_TRY = Fetch(batches, _COLUMNS, locking=True, skip_locked=True)
_PAGE = Statement(
    sa.select(batches.c.id)
    .where(batches.c.id < param("before", batches.c.id))
    .order_by(batches.c.id.desc())
    .limit(param("limit"))
)
_IDLE = batches.c.idle_since <= now() - param("retention")
_EXPIRED = Take(batches, "firm_queue_batches_by_age", _IDLE, [batches.c.idle_since])
_ANY_EXPIRED = Scan(batches, _EXPIRED.index, [batches.c.id], _IDLE, batches.c.idle_since)
_DELETE = Move(Keyed(batches), None)
_JOBS = Fetch(jobs, [])

_part = batch_counts.c
_WITH_NEWS = Statement(
    sa.select(_part.batch_id)
    .distinct()
    .where(_part.is_new == constant(1))
    .order_by(_part.batch_id)
    .limit(constant(_AT_ONCE))
)
_PARTS = Statement(sa.select(batch_counts).where(one_of(_part.batch_id, "ids")))
_DELETE_PARTS = Move(Keyed(batch_counts), None)

_decode = msgspec.json.Decoder(Callbacks).decode


def create(
    tx: Transaction, batch_id: str, name: str | None, callbacks: Mapping[str, PreparedJob]
) -> None:
    plan = Callbacks({when: as_callback(job, batch_id) for when, job in callbacks.items()})
    tx.insert_many(batches, [_Row(batch_id, name, tx.now(), None, None, encoded(plan))])


def hold_open(tx: Transaction, batch_id: str, *, for_member: bool) -> FirmError | None:
    """Lock it, to add members. Returns the reason if it takes no more."""
    if not (rows := tx.fetch(_LOCK, [batch_id])):
        return not_found(batch_id)
    # A member that has been retried since the end opens it again.
    if _Row(*rows[0]).ended_at and not for_member:
        return BatchEnded(f"The batch {batch_id} has ended. Add jobs from one of its members.")
    return None


def not_found(batch_id: str) -> BatchNotFound:
    return BatchNotFound(f"No batch has the id {batch_id!r:.60}. {GONE}")


def read(tx: Transaction, ids: Sequence[str]) -> list[Batch]:
    """Newest first."""
    rows = sorted(map(_Row._make, tx.fetch(_READ, ids)), reverse=True)
    parts, found = _parts(tx, ids), []
    for row in rows:
        counts = _counts(parts[row.id])
        plan = _decode(row.callbacks)
        is_open = counts.pending or plan.waiting.keys() & counts.callbacks
        ended_at = from_moment(row.ended_at) if row.ended_at and not is_open else None
        found.append(
            Batch(row.id, row.name, from_moment(row.created_at), ended_at, *counts, plan.enqueued)
        )
    return found


def page(tx: Transaction, limit: int, before: str | None) -> list[Batch]:
    params = {"limit": limit, "before": before or "z"}
    return read(tx, [key for (key,) in tx.rows(_PAGE, params)])


def settle(tx: Transaction) -> int:
    """Fold the counts that have changed, and enqueue the callbacks that are due. Counts batches."""
    if not (ids := [key for (key,) in tx.rows(_WITH_NEWS)]):
        return 0
    rows = list(map(_Row._make, tx.fetch(_TRY, ids)))
    rest = sorted({*ids}.difference(row.id for row in rows))
    deleted = {*rest}.difference(key for key, *_ in tx.fetch(_READ, rest))
    parts, moment = _parts(tx, [*deleted, *(row.id for row in rows)]), tx.now()
    # Another linker may have come between the look and the lock.
    parts = {key: some for key, some in parts.items() if key in deleted or _has_news(some)}
    rows = [row for row in rows if row.id in parts]
    _delete_parts(tx, parts)
    sums, changed = [], []
    due: dict[str, PreparedJob] = {}
    for row in rows:
        sums.append((keys.new_key(), row.id, 0, *(counts := _counts(parts[row.id]))))
        if counts.pending and not row.ended_at:
            continue
        plan = _decode(row.callbacks)
        for when in counts.callbacks:
            if when in plan.waiting:
                plan.enqueued[when] = job_id = keys.new_key()
                due[job_id] = plan.waiting.pop(when)
        ended_at = None if counts.pending else moment
        idle_since = None if counts.failed else ended_at
        changed.append(_Row(*row[:3], ended_at, idle_since, encoded(plan)))
    tx.insert_many(batch_counts, sums)
    _save(tx, changed)
    if due:
        enqueue.unscreened(tx, iter(due), due.values())
    return len(rows) + len(deleted)


def any_expired(tx: Transaction, retention: float) -> bool:
    return bool(tx.scan(_ANY_EXPIRED, {"retention": microseconds(retention), "limit": 1}))


def prune(tx: Transaction, retention: float) -> bool:
    """A batch stays for as long as its callbacks do. Returns whether there may be more."""
    ids = tx.take(_EXPIRED, {"retention": microseconds(retention), "limit": _AT_ONCE})
    rows = list(map(_Row._make, tx.fetch(_READ, ids)))
    callbacks = {job: row.id for row in rows for job in _decode(row.callbacks).enqueued.values()}
    parts, later = _parts(tx, ids), tx.now() + 10**6
    kept = {callbacks[job] for (job,) in tx.fetch(_JOBS, list(callbacks))}
    kept |= {key for key, some in parts.items() if _has_news(some)}
    _save(tx, [row._replace(idle_since=later) for row in rows if row.id in kept])
    tx.move(_DELETE, {"keys": [key for key in ids if key not in kept]})
    _delete_parts(tx, {key: some for key, some in parts.items() if key not in kept})
    return len(ids) == _AT_ONCE > len(kept)


def _parts(tx: Transaction, ids: Collection[str]) -> dict[str, list[Row]]:
    """From one statement. A member's additions commit before its end, so none is missed."""
    found = defaultdict(list)
    for row in tx.rows(_PARTS, {"ids": ids}):
        found[row[1]].append(row)
    return found


def _has_news(parts: Sequence[Row]) -> bool:
    return any(is_new for _, _, is_new, *_ in parts)


def _counts(parts: Sequence[Row]) -> Counts:
    return Counts.sum(row[3:] for row in parts)


def _delete_parts(tx: Transaction, parts: Mapping[str, Sequence[Row]]) -> None:
    tx.move(_DELETE_PARTS, {"keys": sorted(row[0] for some in parts.values() for row in some)})


def _save(tx: Transaction, rows: Sequence[_Row]) -> None:
    for some in in_parts(rows, lambda row: len(row.callbacks)):
        tx.upsert_many(batches, some)
