"""Takes prepared jobs through the middleware and into the database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from firm_core import keys
from firm_core.borrowed import Conn
from firm_core.database import Database
from firm_core.errors import ConfigurationError
from firm_core.names import checked_name
from firm_core.text import refuse_unknown
from firm_queue.errors import BadArguments
from firm_queue.middleware import Middleware
from firm_queue.model.batch import Batch, BatchOptions
from firm_queue.model.job import Job, PreparedJob
from firm_queue.running.host import current_claim
from firm_queue.shipments import Bulk, Joining, Plain
from firm_queue.store import enqueue as store


class Intake:
    def __init__(self, database: Database, middleware: Middleware, queue: object) -> None:
        self._database = database
        self._middleware = middleware
        self._queue = queue

    def one(self, job: PreparedJob, conn: Conn) -> Job:
        conn = self._database.joined(conn)
        with self._around([job]) as (job,):
            single = self._single(job, conn)
            self._database.write(single.write, conn=conn, mode=single.mode, wake=not job.delay)
            return single.job()

    async def aone(self, job: PreparedJob, conn: Conn) -> Job:
        conn = await self._database.ajoined(conn)
        with self._around([job]) as (job,):
            single = self._single(job, conn)
            await self._database.awrite(
                single.write, conn=conn, mode=single.mode, wake=not job.delay
            )
            return single.job()

    def many(self, jobs: Iterable[PreparedJob], conn: Conn, joining: Joining | None = None) -> Bulk:
        conn = self._database.joined(conn)
        with self._around(_checked(jobs, joining)) as outgoing:
            bulk = Bulk.spooled(self._queue, outgoing, conn, joining)
            if bulk or joining:
                self._database.write(bulk.write, conn=conn, wake=True)
            return bulk.accepted()

    async def amany(
        self, jobs: Iterable[PreparedJob], conn: Conn, joining: Joining | None = None
    ) -> Bulk:
        jobs, conn = _checked(jobs, joining), await self._database.ajoined(conn)
        if self._middleware.on_enqueue:  # it needs them all, and they must not be read on the loop
            jobs = await self._database.offload(list, jobs)
        with self._around(jobs) as outgoing:
            bulk = await self._database.offload(Bulk.spooled, self._queue, outgoing, conn, joining)
            if bulk or joining:
                await self._database.awrite(bulk.write, conn=conn, wake=True)
            return bulk.accepted()

    def batch(self, jobs: Iterable[PreparedJob], options: BatchOptions, conn: Conn) -> Batch:
        return self.many(jobs, conn, self._new_batch(options)).batch()

    async def abatch(self, jobs: Iterable[PreparedJob], options: BatchOptions, conn: Conn) -> Batch:
        return (await self.amany(jobs, conn, self._new_batch(options))).batch()

    def add(self, batch_id: str, jobs: Iterable[PreparedJob], conn: Conn) -> Sequence[Job]:
        return self.many(jobs, conn, _adding_to(batch_id))

    async def aadd(self, batch_id: str, jobs: Iterable[PreparedJob], conn: Conn) -> Sequence[Job]:
        return await self.amany(jobs, conn, _adding_to(batch_id))

    def _new_batch(self, options: BatchOptions) -> Joining:
        refuse_unknown("batch option", options, [*BatchOptions.__annotations__, "conn"])
        given: dict[str, Any] = {key: one for key, one in options.items() if one is not None}
        name = checked_name("batch name", given.pop("name")) if "name" in given else None
        joining = Joining(keys.new_key(), name, {})
        # The middleware sees the callbacks now, in the context that they belong to.
        with self._around(_checked(given.values(), joining)) if given else nullcontext(()) as ready:
            return joining._replace(callbacks=dict(zip(given, ready, strict=True)))

    def _single(self, job: PreparedJob, conn: Conn) -> Plain | Bulk:
        if store.is_plain(job):
            return Plain(self._queue, job)
        return Bulk(self._queue, conn, None).holding([job])

    def _around(self, jobs: Iterable[PreparedJob]) -> AbstractContextManager[Iterable[PreparedJob]]:
        if not self._middleware.on_enqueue:
            return nullcontext(jobs)
        return self._middleware.enqueuing(list(jobs))


def _adding_to(batch_id: str) -> Joining:
    claim = current_claim.get(None)
    return Joining(batch_id, is_members=claim is not None and claim.batch == batch_id)


def _checked(jobs: Iterable[PreparedJob], joining: Joining | None) -> Iterator[PreparedJob]:
    if isinstance(jobs, PreparedJob):
        raise BadArguments("Give a list of prepared jobs, even if there is only one.")
    for job in jobs:
        if type(job) is not PreparedJob:
            taker = "A batch" if joining else "enqueue_many"
            raise BadArguments(
                f"{taker} takes what `job.prepare(...)` returns, not {type(job).__name__}."
            )
        if joining and job.ties and job.ties.unique:
            raise ConfigurationError(
                f"{job.name}: a batch takes no unique= job, as a waiting twin is not part of it."
            )
        yield job
