"""Read and write schedules, and keep them as the workers' code has them."""

import json
from collections.abc import Sequence

import sqlalchemy as sa

from firm_core.primitives import Fetch, Keyed, Move
from firm_core.sql import constant, now
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.schedule import Code, Task, reconciled
from firm_queue.schema import processes, recurring_tasks

_task = recurring_tasks.c
_ALL = Statement(sa.select(recurring_tasks))
_READ = Fetch(recurring_tasks, list(_task)[1:])
_LOCK = Fetch(recurring_tasks, list(_task)[1:], locking=True)
_DELETE = Move(Keyed(recurring_tasks), None)
_IN_CODE = Statement(sa.select(recurring_tasks).where(_task.in_code == constant(1)))
_next_due = sa.select(_task.due_at).where(_task.due_at > constant(0)).order_by(_task.due_at)
_GLANCE = Statement(
    sa.select(
        now(),
        _next_due.limit(constant(1)).scalar_subquery(),
        sa.select(sa.func.count()).select_from(processes).scalar_subquery(),
        sa.select(sa.func.max(processes.c.started_at)).scalar_subquery(),
    )
)
_CODE = Statement(
    sa.select(processes.c.job_names, processes.c.schedules).order_by(processes.c.started_at)
)


def every(tx: Transaction) -> list[Task]:
    return list(map(Task._make, tx.rows(_ALL)))


def one(tx: Transaction, name: str, *, locking: bool = False) -> Task | None:
    return next(map(Task._make, tx.fetch(_LOCK if locking else _READ, [Task.key(name)])), None)


def hold(tx: Transaction, otherwise: Task) -> Task:
    """Lock the task of that name, which this one is if there is none yet."""
    tx.insert_or_lock(recurring_tasks, [otherwise])
    return one(tx, otherwise.name, locking=True) or otherwise


def save(tx: Transaction, tasks: Sequence[Task]) -> None:
    tx.upsert_many(recurring_tasks, sorted(tasks))


def delete(tx: Transaction, ids: Sequence[str]) -> None:
    if ids:
        tx.transfer(_DELETE, {"keys": sorted(ids)})


def glance(tx: Transaction) -> tuple[int, int | None, object]:
    """The time, that of the next tick, and a value that changes as workers come and go."""
    ((moment, due, *workers),) = tx.rows(_GLANCE)
    return int(moment), due, workers


def differ_from_the_code(tx: Transaction, grace: int) -> bool:
    stored, wanted = _compared(tx, _READ, grace)
    return any(task != stored.get(key) for key, task in wanted.items())


def follow_the_code(tx: Transaction, grace: int) -> None:
    stored, wanted = _compared(tx, _LOCK, grace)
    # Not an upsert: another scheduler may just have added one, and gone on to run it.
    new = sorted(task for key, task in wanted.items() if task and key not in stored)
    tx.insert_or_lock(recurring_tasks, new)
    save(tx, [task for key, task in wanted.items() if task and task != stored.get(key, task)])
    delete(tx, [key for key, task in wanted.items() if task is None])


def _compared(
    tx: Transaction, fetch: Fetch, grace: int
) -> tuple[dict[str, Task], dict[str, Task | None]]:
    """The tasks as they are, and as the code of the live workers has them."""
    texts = dict.fromkeys(map(tuple, tx.rows(_CODE)))  # most workers are alike
    workers = [Code(json.loads(names), json.loads(plans)) for names, plans in texts]
    ids = {row[0] for row in tx.rows(_IN_CODE)}
    ids.update(Task.key(name) for worker in workers for name in worker.schedules)
    stored = {row[0]: Task._make(row) for row in tx.fetch(fetch, sorted(ids))}
    return stored, reconciled(stored.values(), workers, tx.now(), grace)
