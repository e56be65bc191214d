"""Takes prepared jobs through the middleware and into the database."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import overload

from firm_core import keys
from firm_core.borrowed import Conn
from firm_core.database import Database
from firm_core.owned import Mode
from firm_core.quantities import from_moment
from firm_core.spool import Spool
from firm_core.transactions import Transaction
from firm_queue.errors import BadArguments
from firm_queue.middleware import Middleware
from firm_queue.model.job import Job, PreparedJob
from firm_queue.store import enqueue as store

# A chunk stays well inside MariaDB's 16 MB packet, even when escaping doubles it twice.
_CHUNK_JOBS = 10_000
_CHUNK_BYTES = 2**20


class Intake:
    def __init__(self, database: Database, middleware: Middleware) -> None:
        self._database = database
        self._middleware = middleware

    def one(self, job: PreparedJob, conn: Conn) -> Job:
        with self._around([job]) as (job,):
            single = _Single(job)
            self._database.write(single.write, conn=conn, mode=single.mode, wake=single.wakes)
        return single.job()

    async def aone(self, job: PreparedJob, conn: Conn) -> Job:
        with self._around([job]) as (job,):
            single = _Single(job)
            await self._database.awrite(
                single.write, conn=conn, mode=single.mode, wake=single.wakes
            )
        return single.job()

    def many(self, jobs: Iterable[PreparedJob], conn: Conn) -> Sequence[Job]:
        with self._around(_checked(jobs)) as outgoing:
            bulk = _Bulk(outgoing)
            if bulk:
                self._database.write(bulk.write, conn=conn, wake=True)
        return bulk

    async def amany(self, jobs: Iterable[PreparedJob], conn: Conn) -> Sequence[Job]:
        jobs = _checked(jobs)
        if self._middleware.on_enqueue:  # it needs them all, and they must not be read on the loop
            jobs = await self._database.offload(list, jobs)
        with self._around(jobs) as outgoing:
            bulk = await self._database.offload(_Bulk, outgoing)
            if bulk:
                await self._database.awrite(bulk.write, conn=conn, wake=True)
        return bulk

    def _around(self, jobs: Iterable[PreparedJob]) -> AbstractContextManager[Iterable[PreparedJob]]:
        if not self._middleware.on_enqueue:
            return nullcontext(jobs)
        return self._middleware.enqueuing(list(jobs))


class _Single:
    def __init__(self, job: PreparedJob) -> None:
        self._job = job
        self._numbers = keys.reserve(1)
        self._id = keys.spell(self._numbers.start)
        # The plain path saves a round trip by not asking the time, so the snapshot shows ours.
        self._moment = time.time_ns() // 1000
        self.mode = Mode.INSERT if store.is_plain(job) else Mode.WRITE
        self.wakes = not job.delay

    def write(self, tx: Transaction) -> None:
        if self.mode is Mode.INSERT:
            store.enqueue_plain(tx, self._id, self._job)
        else:
            self._moment = store.enqueue(tx, self._numbers, [[self._job]])

    def job(self) -> Job:
        return _snapshot(self._id, self._job, self._moment)


class _Bulk(Sequence[Job]):
    """The jobs of a bulk enqueue. Each snapshot is made when asked for, so millions cost little."""

    def __init__(self, jobs: Iterable[PreparedJob]) -> None:
        self._spool = Spool(PreparedJob)
        for chunk in _chunks(jobs):
            self._spool.add(chunk)
        self._numbers = keys.reserve(len(self._spool))
        self._moment = 0

    def write(self, tx: Transaction) -> None:
        self._moment = store.enqueue(tx, self._numbers, self._spool.chunks())

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Job: ...
    @overload
    def __getitem__(self, index: slice) -> list[Job]: ...
    def __getitem__(self, index: int | slice) -> Job | list[Job]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        number = self._numbers[index]
        return _snapshot(
            keys.spell(number), self._spool[number - self._numbers.start], self._moment
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} enqueued jobs>"


def _checked(jobs: Iterable[PreparedJob]) -> Iterator[PreparedJob]:
    for job in jobs:
        if type(job) is not PreparedJob:
            raise BadArguments(
                f"enqueue_many takes what `job.prepare(...)` returns, not {type(job).__name__}."
            )
        yield job


def _chunks(jobs: Iterable[PreparedJob]) -> Iterator[list[PreparedJob]]:
    chunk, size = [], 0
    for job in jobs:
        chunk.append(job)
        size += len(job.name) + len(job.arguments)
        if job.labels or job.meta:
            size += len(job.meta or "") + sum(map(len, job.labels))
        if len(chunk) == _CHUNK_JOBS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _snapshot(job_id: str, job: PreparedJob, moment: int) -> Job:
    due = store.due_at(job, moment)
    enqueued_at = from_moment(moment)
    return Job(
        id=job_id,
        name=job.name,
        state="scheduled" if due > moment else "ready",
        queue=job.queue,
        priority=job.priority,
        labels=job.labels,
        enqueued_at=enqueued_at,
        due_at=from_moment(due),
        since=enqueued_at,
        arguments=job.arguments,
    )
