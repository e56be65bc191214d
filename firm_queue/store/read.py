"""Look at jobs and queues. States are read in one statement, so a moving job is seen once."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from firm_core.primitives import Expression
from firm_core.quantities import from_moment
from firm_core.sql import constant, one_of, param
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import STATES, Failure, Job, QueueInfo, State
from firm_queue.schema import EXECUTIONS, claimed, failures, jobs, labels
from firm_queue.store.pause import paused_queues

_LIVE: tuple[State, ...] = ("scheduled", "ready", "blocked", "claimed", "failed")
_BLOCKED_BY = "no worker that serves its queue has known the name {!r} yet"

_COUNTS = Statement(
    sa.select(
        *(sa.select(sa.func.count()).select_from(t).scalar_subquery() for t in EXECUTIONS.values())
    )
)
_COUNTS_BY_QUEUE = Statement(
    sa.union_all(
        *(
            sa.select(constant(state), table.c.queue, sa.func.count()).group_by(table.c.queue)
            for state, table in EXECUTIONS.items()
            if state in _LIVE
        )
    )
)
_CLAIMED_QUEUES = Statement(sa.select(claimed.c.queue).distinct())
_RECORDS = Statement(
    sa.select(*jobs.c["id", "name", "labels", "enqueued_at", "arguments"]).where(
        one_of(jobs.c.id, "ids")
    )
)
_FAILURES = Statement(
    sa.select(*failures.c["job_id", "attempt", "error", "message", "traceback", "failed_at"])
    .where(one_of(failures.c.job_id, "ids"))
    .order_by(failures.c.failed_at, failures.c.id)
)


def counts(tx: Transaction) -> dict[State, int]:
    return dict(zip(EXECUTIONS, tx.rows(_COUNTS)[0], strict=True))


def queues(tx: Transaction) -> list[QueueInfo]:
    paused = paused_queues(tx)
    found: dict[str, dict[State, int]] = defaultdict(lambda: dict.fromkeys(_LIVE, 0))
    for state, queue, count in tx.rows(_COUNTS_BY_QUEUE):
        found[queue][state] = count
    return [QueueInfo(name, name in paused, found[name]) for name in sorted({*found, *paused})]


def claimed_queues(tx: Transaction) -> list[str]:
    return [queue for (queue,) in tx.rows(_CLAIMED_QUEUES)]


def ids(
    tx: Transaction, states: Sequence[State], filters: Mapping[str, str], limit: int
) -> list[str]:
    return [row[0] for row in _executions(tx, states, filters, limit)]


def search(
    tx: Transaction, filters: Mapping[str, str], limit: int, states: Sequence[State] = STATES
) -> list[Job]:
    """The newest jobs that match all `filters`: id, before, queue, name and label."""
    executions = _executions(tx, states, filters, limit)
    params = {"ids": [row[0] for row in executions]}
    records = {row[0]: row for row in tx.rows(_RECORDS, params)}
    history = defaultdict(list)
    for job_id, attempt, error, message, traceback, moment in tx.rows(_FAILURES, params):
        texts = json.loads(message), json.loads(traceback)
        history[job_id].append(Failure(attempt, error, *texts, from_moment(moment)))
    return [_job(row, records[row[0]], history[row[0]]) for row in executions if row[0] in records]


def _executions(
    tx: Transaction, states: Sequence[State], filters: Mapping[str, str], limit: int
) -> list[Row]:
    rows = tx.rows(_search(tuple(states), frozenset(filters)), {**filters, "limit": limit})
    return sorted(rows, reverse=True)[:limit]


@functools.cache
def _search(states: tuple[State, ...], filters: frozenset[str]) -> Statement:
    def newest(state: State) -> sa.Select[object]:
        table = EXECUTIONS[state]
        rows = (
            sa.select(
                table.c.job_id,
                constant(state).label("state"),
                *table.c["queue", "priority", "due_at", "since", "attempts", "crashes"],
                table.c.get("process_id", sa.null()).label("worker"),
            )
            .where(*(_condition(table, name) for name in filters))
            .order_by(table.c.job_id.desc())
            .limit(param("limit"))
        )
        return sa.select(rows.subquery())

    return Statement(sa.union_all(*map(newest, states)))


def _condition(table: sa.Table, name: str) -> Expression:
    value, job_id = param(name, jobs.c.name), table.c.job_id
    return {
        "id": job_id == value,
        "before": job_id < value,
        "queue": table.c.queue == value,
        "name": sa.select(jobs.c.name).where(jobs.c.id == job_id).scalar_subquery() == value,
        "label": job_id.in_(sa.select(labels.c.job_id).where(labels.c.label == value)),
    }[name]


def _job(execution: Row, record: Row, history: list[Failure]) -> Job:
    job_id, state, queue, priority, due_at, since, attempts, crashes, worker = execution
    _, name, listed, enqueued_at, arguments = record
    return Job(
        id=job_id,
        name=name,
        state=state,
        queue=queue,
        priority=priority,
        labels=tuple(json.loads(listed or "[]")),
        enqueued_at=from_moment(enqueued_at),
        due_at=from_moment(due_at),
        since=from_moment(since),
        arguments=arguments,
        attempts=attempts,
        crashes=crashes,
        failures=tuple(history),
        blocked_by=_BLOCKED_BY.format(name) if state == "blocked" else None,
        worker=worker,
    )
