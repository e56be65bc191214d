"""Add jobs. But for a debounce, these are inserts of new keys, which hold up nobody."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from firm_core import keys
from firm_core.primitives import Inserts
from firm_core.sql import constant, narrowed, now, param
from firm_core.statements import Row
from firm_core.transactions import Transaction
from firm_queue.errors import LimitReached
from firm_queue.model.job import Job, PreparedJob, Ties
from firm_queue.model.note import Note
from firm_queue.model.outcome import Claim, Outcome, describe
from firm_queue.schema import dependencies, dependent, jobs, labels, ready, scheduled
from firm_queue.store import debounce, groups, notes, read, uniques
from firm_queue.store.record import place
from firm_queue.store.screen import Verdicts

# A chunk stays well inside MariaDB's 16 MB packet, even when escaping doubles it twice.
_CHUNK_JOBS = 10_000
_CHUNK_BYTES = 2**20

#: Without the last three columns, which most jobs would pay for and not use.
_UNTIED = narrowed(jobs, jobs.c.keys()[:-3])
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
    return not job.delay and job.at is None and not job.labels and job.ties is None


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


@dataclass
class Added:
    #: The database's time.
    moment: int
    verdicts: Verdicts
    #: As far as the transaction can see them.
    twins: dict[str, Job] = field(default_factory=dict)


def chunked(jobs: Iterable[PreparedJob]) -> Iterator[list[PreparedJob]]:
    chunk, size = [], 0
    for job in jobs:
        chunk.append(job)
        size += len(job.name) + len(job.arguments)
        if job.labels or job.meta or job.ties:
            size += len(job.meta or "") + sum(map(len, job.labels))
            if job.ties:
                size += 400 + 100 * len(job.ties.after) + len(job.ties.attachment or "")
        if len(chunk) == _CHUNK_JOBS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def to_screen(jobs: Iterable[PreparedJob], start: int = 0) -> list[tuple[int, str, Ties]]:
    """The place, name and ties of those that are unique, or have a limit at enqueue."""
    return [
        (place, job.name, job.ties)
        for place, job in enumerate(jobs, start)
        if job.ties and (job.ties.unique or job.ties.caps)
    ]


def enqueue(
    tx: Transaction,
    ids: Iterator[str],
    chunks: Iterable[list[PreparedJob]],
    verdicts: Verdicts,
    *,
    is_callers: bool = False,
    batch: str | None = None,
) -> Added:
    """Add any jobs, with these ids, or none if the verdicts have a refusal."""
    added = Added(tx.now(), verdicts)
    for chunk in () if verdicts.refusal else chunks:
        pairs: Iterable[tuple[PreparedJob, str]] = zip(chunk, ids, strict=False)
        if not verdicts.twins:
            _insert(tx, pairs, added.moment, verdicts.dropped, batch)
            continue
        pairs = list(pairs)
        new = [pair for pair in pairs if pair[1] not in verdicts.twins]
        _insert(tx, new, added.moment, verdicts.dropped, batch)
        met = [(job, verdicts.twins[own]) for job, own in pairs if own in verdicts.twins]
        _meet_twins(tx, met, added, is_callers)
    return added


def unscreened(tx: Transaction, ids: Iterator[str], jobs: Iterable[PreparedJob]) -> None:
    """Add jobs that nothing may refuse or hold up."""
    enqueue(tx, ids, chunked(jobs), Verdicts())


def _insert(
    tx: Transaction,
    pairs: Iterable[tuple[PreparedJob, str]],
    moment: int,
    dropped: Mapping[str, LimitReached],
    batch: str | None,
) -> None:
    job_rows: list[Row] = []
    tied_rows: list[Row] = []
    label_rows: list[Row] = []
    ready_rows: list[Row] = []
    scheduled_rows: list[Row] = []
    dependent_rows: list[Row] = []
    edges: list[Row] = []
    attachments: list[tuple[str, Note]] = []
    members: list[tuple[str, str]] = []
    discards: list[Outcome] = []
    for job, job_id in pairs:
        listed, ties = None, job.ties
        if job.labels:
            listed = json.dumps(job.labels)
            label_rows += [(job_id, label) for label in job.labels]
        row = (job_id, job.name, moment, len(job.arguments), listed, job.meta, job.arguments)
        if ties:
            tied_rows.append((*row, ties.group, ties.unique, batch))
            edges += [(keys.hashed(job_id, after), job_id, after, 1) for after in ties.after]
            if ties.attachment:
                attachments.append((job_id, Note("attachment", "", ties.attachment)))
        elif batch:
            tied_rows.append((*row, None, None, batch))
        else:
            job_rows.append(row)
        due = due_at(job, moment)
        if dropped and job_id in dropped:
            claim = Claim(
                job_id, job.queue, job.priority, job.lane, due, 0, 0, "", None, None, None
            )
            discards.append(Outcome(claim, "discarded", report=describe(dropped[job_id])))
            continue
        if ties and ties.group:
            members.append((job_id, ties.group))
        execution = (job_id, job.queue, job.priority, job.lane, due, 0, 0, moment)
        if ties and ties.after:
            dependent_rows.append(execution)
        else:
            (scheduled_rows if due > moment else ready_rows).append(execution)
    # Executions last: on a caller's autocommit connection, they are what makes a job exist.
    tx.insert_many(_UNTIED, job_rows)
    tx.insert_many(jobs, tied_rows)
    tx.insert_many(labels, label_rows)
    notes.write(tx, attachments)
    groups.join(tx, members)
    tx.insert_many(scheduled, scheduled_rows)
    tx.insert_many(ready, ready_rows)
    place(tx, discards)
    tx.insert_many(dependent, dependent_rows)
    tx.insert_many(dependencies, edges)  # these are what releases one


def _meet_twins(
    tx: Transaction, pairs: Sequence[tuple[PreparedJob, str]], added: Added, is_callers: bool
) -> None:
    latest = {
        uniques.key_of(job.name, job.ties.unique or ""): (twin, job)
        for job, twin in pairs
        if job.ties and job.ties.replace and twin not in added.verdicts.dropped
    }
    for key, (twin, job) in latest.items():
        debounce.replace(tx, key, twin, job, due_at(job, added.moment))
    if latest and not is_callers:
        debounce.move(tx, list(latest))
    added.twins |= {job.id: job for job in read.by_ids(tx, {twin for _, twin in pairs})}


def due_at(job: PreparedJob, moment: int) -> int:
    return moment + job.delay if job.at is None else max(job.at, moment)
