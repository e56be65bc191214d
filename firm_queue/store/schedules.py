"""Read and write schedules, and make the jobs of their ticks."""

import json
from collections.abc import Callable, Iterable, Sequence

import sqlalchemy as sa
from msgspec.structs import replace

from firm_core import codec, keys
from firm_core.primitives import Fetch, Keyed, Move, Take
from firm_core.quantities import from_moment
from firm_core.sql import constant, now
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import TICK, PreparedJob
from firm_queue.model.schedule import Code, Task, reconciled
from firm_queue.schema import processes, recurring_executions, recurring_tasks
from firm_queue.store import enqueue
from firm_queue.store.screen import Candidate

BATCH = 100

_KEEP_TICKS = 86400 * 10**6
_REST_IF_BROKEN = 60 * 10**6

_task, _run = recurring_tasks.c, recurring_executions.c
_ALL = Statement(sa.select(recurring_tasks))
_READ = Fetch(recurring_tasks, list(_task)[1:])
_LOCK = Fetch(recurring_tasks, list(_task)[1:], locking=True)
_DELETE = Move(Keyed(recurring_tasks), None)
_IN_CODE = Statement(sa.select(recurring_tasks).where(_task.in_code == constant(1)))
_DUE = Take(
    recurring_tasks, "firm_queue_recurring_tasks_by_time", _task.due_at <= now(), [_task.due_at]
)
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
_WINNERS = Fetch(recurring_executions, [_run.job_id])
_FORGET = Move(
    Take(
        recurring_executions,
        "firm_queue_recurring_executions_by_age",
        _run.run_at < now() - constant(_KEEP_TICKS),
        [_run.run_at],
    ),
    None,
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


def differences(tx: Transaction, grace: int, *, locking: bool = False) -> dict[str, Task | None]:
    """What must change for the tasks to follow the code of the live workers."""
    texts = dict.fromkeys(map(tuple, tx.rows(_CODE)))  # most workers are alike
    workers = [Code(json.loads(names), json.loads(plans)) for names, plans in texts]
    ids = {row[0] for row in tx.rows(_IN_CODE)}
    ids.update(Task.key(name) for worker in workers for name in worker.schedules)
    rows = tx.fetch(_LOCK if locking else _READ, sorted(ids)) if ids else ()
    tasks = {row[0]: Task._make(row) for row in rows}
    wanted = reconciled(tasks.values(), workers, tx.now(), grace)
    changes = {key: task for key, task in wanted.items() if task != tasks.get(key)}
    if locking:  # another scheduler may add one too, and go on to run it
        tx.insert_or_lock(
            recurring_tasks, sorted(t for t in changes.values() if t and t.id not in tasks)
        )
        return {key: task for key, task in changes.items() if key in tasks}
    return changes


def follow_the_code(tx: Transaction, grace: int) -> None:
    changes = differences(tx, grace, locking=True)
    save(tx, [task for task in changes.values() if task])
    delete(tx, [key for key, task in changes.items() if task is None])


def run_due(
    tx: Transaction, watching_since: int, on_broken: Callable[[Task, Exception], None]
) -> int:
    """Returns how many tasks it has dealt with."""
    if not (ids := tx.take(_DUE, {"limit": BATCH})):
        return 0
    moment, tasks = tx.now(), {}
    runs: list[tuple[Task, int]] = []
    for task in map(Task._make, tx.fetch(_READ, ids)):
        try:
            ticks, following = task.due(moment, watching_since)
        except Exception as error:  # such as a time zone that this host lacks
            on_broken(task, error)
            tasks[task.id] = task._replace(due_at=moment + _REST_IF_BROKEN)
        else:
            tasks[task.id] = task._replace(next_run=following).running()
            runs += [(task, tick) for tick in ticks]
    for (task, tick), job_id in _make_jobs(tx, runs):
        tasks[task.id] = tasks[task.id]._replace(last_run=tick, last_job=job_id)
    save(tx, list(tasks.values()))
    tx.move(_FORGET, {"limit": 2 * len(runs) + 1})
    return len(ids)


def _make_jobs(
    tx: Transaction, runs: Sequence[tuple[Task, int]]
) -> Iterable[tuple[tuple[Task, int], str]]:
    ids = list(map(keys.spell, keys.reserve(len(runs))))
    rows = [
        (keys.hashed(task.id, str(tick)), task.id, tick, job)
        for (task, tick), job in zip(runs, ids, strict=True)
    ]
    tx.insert_or_lock(recurring_executions, sorted(rows))
    winners = {job for _, job in tx.fetch(_WINNERS, [row[0] for row in rows])} if rows else set()
    won = {job: run for run, job in zip(runs, ids, strict=True) if job in winners}
    jobs = [_job_for(*run) for run in won.values()]
    kept = list(won)
    candidates = [Candidate(kept[at], name, ties) for at, name, ties in enqueue.to_screen(jobs)]
    added = enqueue.enqueue(tx, iter(kept), enqueue.chunked(jobs), candidates, is_callers=False)
    return [(run, added.verdicts.twins.get(job, job)) for job, run in won.items()]


def _job_for(task: Task, tick: int) -> PreparedJob:
    """With nobody to raise to, a job over its limit is dropped, which leaves a record."""
    job = task.job
    ties = job.ties and replace(job.ties, caps=tuple(replace(c, drop=True) for c in job.ties.caps))
    return replace(job, ties=ties, meta=codec.encode({TICK: from_moment(tick)}, limit=1000))
