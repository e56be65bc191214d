"""Read jobs in full: their records, failures, notes, and what they wait for."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from firm_core import codec, keys
from firm_core.primitives import Fetch
from firm_core.quantities import from_moment
from firm_core.sql import one_of
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import STATES, Failure, Job, Progress, Run, State
from firm_queue.model.semaphore import Slots, Turn
from firm_queue.schema import failures, jobs, labels
from firm_queue.store import links, notes, semaphores, uniques
from firm_queue.store.search import executions, states_of

_MAY_DEPEND = ("blocked", "failed", "discarded", "cancelled")
_BLOCKED_BY = "no worker that serves its queue has known the name {!r} yet"

_RECORDS = Statement(
    sa.select(
        *jobs.c[
            "id",
            "name",
            "labels",
            "enqueued_at",
            "arguments",
            "group_name",
            "unique_name",
            "batch_id",
        ]
    ).where(one_of(jobs.c.id, "ids"))
)
_NAME = Fetch(jobs, [jobs.c.name])
_LABELS = Statement(sa.select(labels).where(one_of(labels.c.job_id, "ids")))
_FAILURES = Statement(
    sa.select(*failures.c["job_id", "attempt", "error", "message", "traceback", "failed_at"])
    .where(one_of(failures.c.job_id, "ids"))
    .order_by(failures.c.failed_at, failures.c.id)
)


def ids(
    tx: Transaction, states: Sequence[State], filters: Mapping[str, str], limit: int
) -> list[str]:
    return [row[0] for row in executions(tx, states, filters, limit)]


def search(
    tx: Transaction, filters: Mapping[str, str], limit: int, states: Sequence[State] = STATES
) -> list[Job]:
    return _in_full(tx, executions(tx, states, filters, limit))


def by_ids(tx: Transaction, wanted: Collection[str]) -> list[Job]:
    return _in_full(tx, executions(tx, STATES, {"ids": wanted}, len(wanted))) if wanted else []


def ending(tx: Transaction, job_id: str) -> tuple[State | None, str, str | None, str | None]:
    """A job's state. If it has finished: its name, its result, and why that could not be stored."""
    state = states_of(tx, [job_id]).get(job_id) if keys.is_key(job_id) else None
    if state != "finished":
        return state, "", None, None
    value = notes.value(tx, job_id, "result")
    refusal = None if value else notes.value(tx, job_id, "refusal")
    # Last, so that a result which retention has just deleted does not pass for None.
    found = tx.fetch(_NAME, [job_id])
    return (state, found[0][1], value, refusal) if found else (None, "", None, None)


def _in_full(tx: Transaction, rows: Sequence[Row]) -> list[Job]:
    params = {"ids": [row[0] for row in rows]}
    records = {row[0]: row for row in tx.rows(_RECORDS, params)}
    history = defaultdict(list)
    for job_id, attempt, error, message, traceback, moment in tx.rows(_FAILURES, params):
        texts = json.loads(message), json.loads(traceback)
        history[job_id].append(Failure(attempt, error, *texts, from_moment(moment)))
    listed = {job: json.loads(record[2] or "[]") for job, record in records.items()}
    for job, label in tx.rows(_LABELS, params):  # with those that a worker's limits have added
        if job in listed and label not in listed[job]:
            listed[job].append(label)
    reasons = _reasons(tx, {tuple(row[-2:]) for row in rows if row[-1]})
    found = [
        _job(row, records[job], listed[job], history[job], reasons.get(row[-1]))
        for row in rows
        if (job := row[0]) in records
    ]
    return _as_debounced(tx, _with_links(tx, found))


def _with_links(tx: Transaction, found: list[Job]) -> list[Job]:
    """With what their runs have noted, and the jobs that they wait for."""
    noted = notes.in_brief(tx, [job.id for job in found])
    unstarted = [job.id for job in found if not job.attempts and job.state in _MAY_DEPEND]
    awaiting = {job: sorted(some.values()) for job, some in links.awaiting(tx, unstarted).items()}
    states = states_of(tx, {after[0] for after in awaiting.values()})
    for place, job in enumerate(found):
        if some := noted.get(job.id):
            progress = [
                Progress(*codec.decode(one.value)) for one in some if one.kind == "progress"
            ]
            steps = tuple(one.name for one in some if one.kind == "step")
            job = replace(job, progress=progress[0] if progress else None, steps=steps)
            if runs := sorted(json.loads(one.value) for one in some if one.kind == "run"):
                ended = (Run(n, by, from_moment(at)) for n, by, at in runs if n <= job.attempts)
                job = replace(job, runs=tuple(ended))
        if after := awaiting.get(job.id):
            reason = f"it runs after job {after[0]}, which is {states.get(after[0], 'gone')}"
            reason += f", and {len(after) - 1:,} more" * (len(after) > 1)
            job = replace(job, after=tuple(after), blocked_by=job.blocked_by and reason)
        found[place] = job
    return found


def _reasons(tx: Transaction, lines: Collection[Row]) -> dict[str, str]:
    found = semaphores.read(tx, {key for key, _ in lines})
    heads = states_of(tx, {one.head for one in found.values() if type(one) is Turn and one.head})
    return {
        line: one.reason(heads) if isinstance(one, Turn) else one.reason(line)
        for key, line in lines
        if isinstance(one := found.get(key), Slots | Turn)
    }


def _as_debounced(tx: Transaction, found: list[Job]) -> list[Job]:
    """With the times that callers have given them, even before the dispatcher has moved them."""
    waiting = (job for job in found if job.state in ("ready", "scheduled"))
    wanted = {uniques.key_of(job.name, job.unique) for job in waiting if job.unique}
    if not (times := dict(uniques.new_times(tx, wanted).values())):
        return found
    moment = tx.now()
    return [
        job
        if (due := times.get(job.id)) is None
        else replace(job, due_at=from_moment(due), state="scheduled" if due > moment else "ready")
        for job in found
    ]


def _job(
    execution: Row, record: Row, listed: list[str], history: list[Failure], reason: str | None
) -> Job:
    job_id, state, queue, priority, due_at, since, attempts, crashes, worker, _, line = execution
    _, name, _, enqueued_at, arguments, group, unique, batch = record
    if state == "blocked" and not reason:
        reason = "it is about to be called" if line else _BLOCKED_BY.format(name)
    return Job(
        id=job_id,
        name=name,
        state=state,
        queue=queue,
        priority=priority,
        labels=tuple(listed),
        enqueued_at=from_moment(enqueued_at),
        due_at=from_moment(due_at),
        since=from_moment(since),
        arguments=arguments,
        attempts=attempts,
        crashes=crashes,
        failures=tuple(history),
        blocked_by=reason,
        worker=worker,
        group=group,
        unique=unique,
        batch=batch,
    )
