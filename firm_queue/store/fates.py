"""Write into a claim's row: that it is cancelled, has committed, or has got further.

Whatever ends a claim deletes that row, so each of these happens while the claim stands, or never.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from firm_core.primitives import Fetch
from firm_core.sql import constant, one_of, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.outcome import CANCELLED, COMMITTED, OPEN
from firm_queue.schema import claimed

_OWNED = sa.update(claimed).where(
    claimed.c.job_id == param("job", claimed.c.job_id),
    claimed.c.process_id == param("worker_id", claimed.c.process_id),
)
_COMMIT = Statement(_OWNED.where(claimed.c.fate == constant(OPEN)).values(fate=constant(COMMITTED)))
_ADVANCE = Statement(_OWNED.values(crashes=claimed.c.crashes * param("kept", claimed.c.crashes)))
_CANCEL = Statement(
    sa.update(claimed).where(one_of(claimed.c.job_id, "ids")).values(fate=constant(CANCELLED))
)
_READ = Fetch(claimed, [claimed.c.fate, claimed.c.process_id])
_LOCK = Fetch(claimed, [claimed.c.fate], locking=True)


def commit(tx: Transaction, job_id: str, worker_id: str) -> bool:
    """False if the worker has lost the job, or it is cancelled, or has committed before."""
    return bool(tx.run(_COMMIT, {"job": job_id, "worker_id": worker_id}))


def has_committed(tx: Transaction, job_id: str, worker_id: str) -> bool:
    return [tuple(row) for row in tx.fetch(_READ, [job_id])] == [(job_id, COMMITTED, worker_id)]


def hold(tx: Transaction, job_id: str, worker_id: str, *, got_further: bool) -> bool:
    """Lock the claim, if it is the worker's. A job that gets further is no suspect for a crash."""
    params = {"job": job_id, "worker_id": worker_id, "kept": int(not got_further)}
    return bool(tx.run(_ADVANCE, params))


def cancel(tx: Transaction, ids: Sequence[str]) -> set[str]:
    """Returns those that will now be cancelled, unless they finish first."""
    if asked := {job for job, fate in tx.fetch(_LOCK, ids) if fate == OPEN}:
        tx.run(_CANCEL, {"ids": asked})
    return asked


def cancelled(tx: Transaction, ids: Sequence[str]) -> set[str]:
    return {job for job, fate, _ in tx.fetch(_READ, ids) if fate == CANCELLED}
