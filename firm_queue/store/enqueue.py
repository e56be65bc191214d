"""Add jobs. These are plain inserts of new keys, so they wait for nobody and hold nobody up."""

import json
from collections.abc import Iterable

import sqlalchemy as sa

from firm_core import keys
from firm_core.primitives import Inserts
from firm_core.sql import constant, now, param
from firm_core.statements import Row
from firm_core.transactions import Transaction
from firm_queue.model.job import PreparedJob
from firm_queue.schema import jobs, labels, ready, scheduled

_ID = param("id", jobs.c.id)
_READY_JOB = Inserts(
    [
        sa.insert(jobs).values(
            id=_ID,
            enqueued_at=now(),
            **{name: param(name, jobs.c[name]) for name in ("name", "size", "meta", "arguments")},
        ),
        sa.insert(ready).values(
            job_id=_ID,
            due_at=now(),
            since=now(),
            attempts=constant(0),
            crashes=constant(0),
            **{name: param(name, ready.c[name]) for name in ("queue", "priority", "lane")},
        ),
    ]
)


def is_plain(job: PreparedJob) -> bool:
    """Whether `enqueue_plain` can add it."""
    return not job.delay and job.at is None and not job.labels


def enqueue_plain(tx: Transaction, job_id: str, job: PreparedJob) -> None:
    """The commonest case, in the fewest round trips."""
    tx.insert(
        _READY_JOB,
        {
            "id": job_id,
            "name": job.name,
            "size": len(job.arguments),
            "meta": job.meta,
            "arguments": job.arguments,
            "queue": job.queue,
            "priority": job.priority,
            "lane": job.lane,
        },
    )


def enqueue(tx: Transaction, numbers: range, chunks: Iterable[list[PreparedJob]]) -> int:
    """Add any jobs, with the keys that `numbers` spell. Returns the database's time."""
    moment = tx.now()
    ids = map(keys.spell, numbers)
    for chunk in chunks:
        job_rows: list[Row] = []
        label_rows: list[Row] = []
        ready_rows: list[Row] = []
        scheduled_rows: list[Row] = []
        for job, job_id in zip(chunk, ids, strict=False):
            listed = None
            if job.labels:
                listed = json.dumps(job.labels)
                label_rows += [(job_id, label) for label in job.labels]
            size = len(job.arguments)
            job_rows.append((job_id, job.name, moment, size, listed, job.meta, job.arguments))
            due = due_at(job, moment)
            execution = (job_id, job.queue, job.priority, job.lane, due, 0, 0, moment)
            (scheduled_rows if due > moment else ready_rows).append(execution)
        # Executions last: on a caller's autocommit connection, they are what makes a job exist.
        tx.insert_many(jobs, job_rows)
        tx.insert_many(labels, label_rows)
        tx.insert_many(scheduled, scheduled_rows)
        tx.insert_many(ready, ready_rows)
    return moment


def due_at(job: PreparedJob, moment: int) -> int:
    return moment + job.delay if job.at is None else max(job.at, moment)
