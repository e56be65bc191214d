"""Takes prepared jobs through the middleware and into the database."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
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
from firm_queue.model.job import Job, PreparedJob, Ties
from firm_queue.store import enqueue as store
from firm_queue.store import read
from firm_queue.store.screen import Candidate, Verdicts

_Screened = Iterable[tuple[int, str, Ties]]


class Intake:
    def __init__(self, database: Database, middleware: Middleware) -> None:
        self._database = database
        self._middleware = middleware

    def one(self, job: PreparedJob, conn: Conn) -> Job:
        with self._around([job]) as (job,):
            single = _single(job, conn)
            self._database.write(single.write, conn=conn, mode=single.mode, wake=not job.delay)
            return single.job()

    async def aone(self, job: PreparedJob, conn: Conn) -> Job:
        with self._around([job]) as (job,):
            single = _single(job, conn)
            await self._database.awrite(
                single.write, conn=conn, mode=single.mode, wake=not job.delay
            )
            return single.job()

    def many(self, jobs: Iterable[PreparedJob], conn: Conn) -> Sequence[Job]:
        with self._around(_checked(jobs)) as outgoing:
            bulk = _spooled(outgoing, conn)
            if bulk:
                self._database.write(bulk.write, conn=conn, wake=True)
            return bulk.accepted()

    async def amany(self, jobs: Iterable[PreparedJob], conn: Conn) -> Sequence[Job]:
        jobs = _checked(jobs)
        if self._middleware.on_enqueue:  # it needs them all, and they must not be read on the loop
            jobs = await self._database.offload(list, jobs)
        with self._around(jobs) as outgoing:
            bulk = await self._database.offload(_spooled, outgoing, conn)
            if bulk:
                await self._database.awrite(bulk.write, conn=conn, wake=True)
            return bulk.accepted()

    def _around(self, jobs: Iterable[PreparedJob]) -> AbstractContextManager[Iterable[PreparedJob]]:
        if not self._middleware.on_enqueue:
            return nullcontext(jobs)
        return self._middleware.enqueuing(list(jobs))


class _Plain:
    """One job that takes the fewest round trips."""

    mode = Mode.INSERT

    def __init__(self, job: PreparedJob) -> None:
        self._job = job
        self._id = keys.new_key()
        # It saves a round trip by not asking the time, so the snapshot shows ours.
        self._moment = time.time_ns() // 1000

    def write(self, tx: Transaction) -> None:
        store.enqueue_plain(tx, self._id, self._job)

    def job(self) -> Job:
        return _snapshot(self._id, self._job, self._moment)


class _Bulk(Sequence[Job]):
    """Any jobs. Each snapshot is made when asked for, so millions cost little."""

    mode = Mode.WRITE

    def __init__(
        self, jobs: Spool[PreparedJob] | list[PreparedJob], screened: _Screened, conn: Conn
    ) -> None:
        self._jobs = jobs
        self._numbers = numbers = keys.reserve(len(jobs))
        self._candidates = [Candidate(keys.spell(numbers[at]), n, ties) for at, n, ties in screened]
        self._is_callers = conn is not None
        self._added = store.Added(0, Verdicts())

    def write(self, tx: Transaction) -> None:
        if self._candidates and self._added.moment and self._has_committed(tx):
            return  # only the reply was lost, and now the jobs would meet themselves
        chunks = self._jobs.chunks() if isinstance(self._jobs, Spool) else [self._jobs]
        ids = map(keys.spell, self._numbers)
        self._added = store.enqueue(tx, ids, chunks, self._candidates, is_callers=self._is_callers)

    def accepted(self) -> "_Bulk":
        if refusal := self._added.verdicts.refusal:
            raise refusal
        self._candidates = []
        return self

    def job(self) -> Job:
        return self.accepted()[0]

    def _has_committed(self, tx: Transaction) -> bool:
        twins = self._added.verdicts.twins
        first = next((one for one in map(keys.spell, self._numbers) if one not in twins), None)
        return first is not None and bool(read.states_of(tx, [first]))

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Job: ...
    @overload
    def __getitem__(self, index: slice) -> list[Job]: ...
    def __getitem__(self, index: int | slice) -> Job | list[Job]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        number, added = self._numbers[index], self._added
        job_id = added.verdicts.twins.get(own := keys.spell(number), own)
        if job_id != own and job_id in added.twins:
            return added.twins[job_id]
        job = _snapshot(job_id, self._jobs[number - self._numbers.start], added.moment)
        return replace(job, state="discarded") if job_id in added.verdicts.dropped else job

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} enqueued jobs>"


def _single(job: PreparedJob, conn: Conn) -> _Plain | _Bulk:
    return _Plain(job) if store.is_plain(job) else _Bulk([job], store.to_screen([job]), conn)


def _spooled(jobs: Iterable[PreparedJob], conn: Conn) -> _Bulk:
    spool, screened = Spool(PreparedJob), []
    for chunk in store.chunked(jobs):
        screened += store.to_screen(chunk, len(spool))
        spool.add(chunk)
    return _Bulk(spool, screened, conn)


def _checked(jobs: Iterable[PreparedJob]) -> Iterator[PreparedJob]:
    for job in jobs:
        if type(job) is not PreparedJob:
            raise BadArguments(
                f"enqueue_many takes what `job.prepare(...)` returns, not {type(job).__name__}."
            )
        yield job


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
        group=job.ties.group if job.ties else None,
        unique=job.ties.unique if job.ties else None,
    )
