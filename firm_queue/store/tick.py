"""Make the jobs of the ticks that are due."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from firm_core import codec, keys
from firm_core.primitives import Fetch, Move, Take
from firm_core.quantities import from_moment
from firm_core.sql import constant, now
from firm_core.transactions import Transaction
from firm_queue.model.job import TICK, PreparedJob
from firm_queue.model.schedule import Task
from firm_queue.schema import recurring_executions, recurring_tasks
from firm_queue.store import enqueue, schedules
from firm_queue.store.screen import Candidate, screen

BATCH = 100

_KEEP_TICKS = 86400 * 10**6
_REST_IF_BROKEN = 60 * 10**6

_task, _run = recurring_tasks.c, recurring_executions.c
_DUE = Take(
    recurring_tasks, "firm_queue_recurring_tasks_by_time", _task.due_at <= now(), [_task.due_at]
)
_TRY = Fetch(recurring_tasks, list(_task)[1:], locking=True, skip_locked=True)
_WINNERS = Fetch(recurring_executions, [_run.job_id])
_OLD = _run.run_at < now() - constant(_KEEP_TICKS)
_FORGET = Move(
    Take(recurring_executions, "firm_queue_recurring_executions_by_age", _OLD, [_run.run_at]), None
)


class Watch(NamedTuple):
    """One scheduler."""

    since: int
    job_of: Callable[[Task], PreparedJob]
    on_broken: Callable[[Task, Exception], None]


class _Run(NamedTuple):
    task: Task
    tick: int
    job: PreparedJob


def run_due(tx: Transaction, watch: Watch, only: str | None = None) -> tuple[int, list[str]]:
    """Returns how many tasks it has dealt with, and those that it leaves to be run one by one.

    The enqueue of such a task's job may have to wait for a caller's transaction.
    """
    ids, moment = [only] if only else tx.take(_DUE, {"limit": BATCH}), tx.now()
    tasks, alone = {}, []
    runs: list[_Run] = []
    for task in map(Task._make, tx.fetch(_TRY, ids)):
        if task.due_at is None or task.due_at > moment:
            continue
        try:
            job, (ticks, following) = watch.job_of(task), task.due(moment, watch.since)
        except Exception as error:  # such as a time zone that this host lacks
            watch.on_broken(task, error)
            tasks[task.id] = task._replace(due_at=moment + _REST_IF_BROKEN)
            continue
        if not only and enqueue.to_screen([job]):
            alone.append(task.id)
        else:
            tasks[task.id] = task._replace(next_run=following).running()
            runs += [_Run(task, tick, job) for tick in ticks]
    for (task, tick, _), job_id in _make_jobs(tx, runs) if runs else ():
        tasks[task.id] = tasks[task.id]._replace(last_run=tick, last_job=job_id)
    schedules.save(tx, list(tasks.values()))
    return len(tasks), alone


def _make_jobs(tx: Transaction, runs: Sequence[_Run]) -> list[tuple[_Run, str]]:
    by_job = dict(zip(map(keys.spell, keys.reserve(len(runs))), runs, strict=True))
    rows = {
        (key := task.key_of_tick(tick)): (key, task.id, tick, job)
        for job, (task, tick, _) in by_job.items()
    }
    tx.insert_or_lock(recurring_executions, sorted(rows.values()))
    ids = sorted(job for _, job in tx.fetch(_WINNERS, list(rows)) if job in by_job)
    jobs = [_job_for(by_job[job]) for job in ids]
    candidates = [Candidate(ids[at], name, ties) for at, name, ties in enqueue.to_screen(jobs)]
    verdicts = screen(tx, candidates, is_callers=False)
    enqueue.enqueue(tx, iter(ids), enqueue.chunked(jobs), verdicts)
    tx.move(_FORGET, {"limit": 2 * len(runs)})
    return [(by_job[job], verdicts.twins.get(job, job)) for job in ids]


def _job_for(run: _Run) -> PreparedJob:
    """With nobody to raise to, a job over its limit is dropped, which leaves a record."""
    job = run.job
    ties = job.ties and replace(job.ties, caps=tuple(replace(c, drop=True) for c in job.ties.caps))
    return replace(job, ties=ties, meta=codec.encode({TICK: from_moment(run.tick)}, limit=1000))
