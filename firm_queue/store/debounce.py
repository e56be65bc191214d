"""Give a waiting twin new arguments and a new time.

The time goes into its row in `uniques`, which workers heed at once. Moving the job to match is left
to a transaction of ours: a caller's would hold workers up, and may see the job where it was before.
"""

import sqlalchemy as sa

from firm_core.primitives import Keyed, Move, Take
from firm_core.sql import constant, now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import PreparedJob
from firm_queue.schema import jobs, labels, ready, scheduled, uniques
from firm_queue.store.uniques import new_times

_BATCH = 100

_REWRITE = Statement(
    sa.update(jobs)
    .where(jobs.c.id == param("twin", jobs.c.id))
    .values({name: param(name, jobs.c[name]) for name in ("size", "meta", "arguments")})
)
_RETIMED = uniques.c.is_retimed == constant(1)
_TAKE = Take(uniques, "firm_queue_uniques_retimed", _RETIMED, [uniques.c.is_retimed])
_DUE = {"due_at": param("due"), "since": now()}
_PUT_OFF = Move(Keyed(ready), scheduled, _DUE)
_BRING_FORWARD = Move(Keyed(scheduled), ready, _DUE)
_RESCHEDULE = Statement(
    sa.update(scheduled)
    .where(scheduled.c.job_id == param("twin", jobs.c.id))
    .values(due_at=param("due"))
)


def replace(tx: Transaction, key: str, twin: str, job: PreparedJob, due: int) -> None:
    """The transaction holds the twin's row in `uniques`."""
    size = len(job.arguments)
    tx.run(_REWRITE, {"twin": twin, "size": size, "meta": job.meta, "arguments": job.arguments})
    tx.insert_or_lock(labels, [(twin, label) for label in sorted(job.labels)])
    tx.upsert_many(uniques, [(key, twin, due, 1)])


def move_some(tx: Transaction) -> int:
    move(tx, keys := tx.take(_TAKE, {"limit": _BATCH}))
    return len(keys)


def move(tx: Transaction, locked: list[str]) -> None:
    """A twin that is ready and due keeps its place, and one that is blocked stays so."""
    found, moment = new_times(tx, locked), tx.now()
    for twin, due in found.values():
        params = {"keys": [twin], "twin": twin, "due": due}
        if due <= moment:
            tx.move(_BRING_FORWARD, params)
        elif not tx.run(_RESCHEDULE, params):
            tx.move(_PUT_OFF, params)
    tx.upsert_many(uniques, [(key, twin, due, 0) for key, (twin, due) in found.items()])
