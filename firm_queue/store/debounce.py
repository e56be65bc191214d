"""Give a waiting twin new arguments and a new time. The caller holds its row in `uniques`."""

import sqlalchemy as sa

from firm_core.primitives import Keyed, Move
from firm_core.sql import now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import PreparedJob
from firm_queue.schema import jobs, labels, ready, scheduled
from firm_queue.store import read, uniques

_REWRITE = Statement(
    sa.update(jobs)
    .where(jobs.c.id == param("twin", jobs.c.id))
    .values({name: param(name, jobs.c[name]) for name in ("size", "meta", "arguments")})
)
_DUE = {"due_at": param("due"), "since": now()}
_PUT_OFF = Move(Keyed(ready), scheduled, _DUE)
_BRING_FORWARD = Move(Keyed(scheduled), ready, _DUE)
_RESCHEDULE = Statement(
    sa.update(scheduled)
    .where(scheduled.c.job_id == param("twin", jobs.c.id))
    .values(due_at=param("due"))
)


def replace(tx: Transaction, twin: str, job: PreparedJob, due: int, *, is_delayed: bool) -> None:
    assert job.ties
    assert job.ties.unique
    size = len(job.arguments)
    tx.run(_REWRITE, {"twin": twin, "size": size, "meta": job.meta, "arguments": job.arguments})
    tx.insert_or_lock(labels, [(twin, label) for label in sorted(job.labels)])
    # Workers heed this wherever the twin is. Locking a blocked one's row would hold them up.
    uniques.put_off(tx, uniques.key_of(job.name, job.ties.unique), twin, due if is_delayed else 0)
    # Only where it is seen: at REPEATABLE READ, InnoDB would lock the gap where it is not.
    state, params = read.states_of(tx, [twin]).get(twin), {"keys": [twin], "due": due}
    if state == "ready" and is_delayed:
        tx.move(_PUT_OFF, params)
    elif state == "scheduled" and is_delayed:
        tx.run(_RESCHEDULE, {"twin": twin, "due": due})
    elif state == "scheduled":
        tx.move(_BRING_FORWARD, params)
