"""A batch as users see it, its counts, and which of its callbacks those call for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypedDict

import msgspec

from firm_core import codec
from firm_core.quantities import Duration
from firm_queue.model.bound import Bound
from firm_queue.model.job import BATCH, Job, PreparedJob, State
from firm_queue.model.note import SIZE_LIMIT


class Counts(NamedTuple):
    """Of a batch, or a change to those."""

    total: int = 0
    finished: int = 0
    failed: int = 0
    discarded: int = 0
    cancelled: int = 0

    @classmethod
    def of_move(cls, source: State, target: State, members: int) -> Counts:
        return cls(*(members * ((name == target) - (name == source)) for name in cls._fields))

    @classmethod
    def sum(cls, parts: Iterable[Sequence[int]]) -> Counts:
        return cls(*(int(sum(column)) for column in zip(*parts, strict=True)))

    @property
    def pending(self) -> int:
        return self.total - sum(self[1:])

    @property
    def callbacks(self) -> tuple[str, ...]:
        """Those that are due by now."""
        if self.pending:
            return ()
        return ("on_success" if self.finished == self.total else "on_failure", "on_finish")


class BatchOptions(TypedDict, total=False):
    #: For people to know it by.
    name: str | None
    #: When every member has finished, when all have ended and some have not, and in either case.
    on_success: PreparedJob | None
    on_failure: PreparedJob | None
    on_finish: PreparedJob | None


class Callbacks(msgspec.Struct):
    #: By name: those that have yet to be enqueued, and the ids of the others.
    waiting: dict[str, PreparedJob]
    enqueued: dict[str, str] = {}


def as_callback(job: PreparedJob, batch_id: str) -> PreparedJob:
    """It knows its batch, and no limit at enqueue can refuse it."""
    meta = (codec.decode(job.meta) if job.meta else {}) | {BATCH: batch_id}
    ties = job.ties and msgspec.structs.replace(job.ties, caps=())
    return msgspec.structs.replace(job, meta=codec.encode(meta, limit=SIZE_LIMIT), ties=ties)


@dataclass(frozen=True, slots=True)
class Batch(Bound):
    """A snapshot. `Queue.get_batch(batch.id)` gives a newer one."""

    id: str
    name: str | None
    created_at: datetime
    #: When its last member ended, and its callbacks were enqueued.
    ended_at: datetime | None
    total: int
    finished: int
    failed: int
    discarded: int
    cancelled: int
    #: The id of each callback that has been enqueued, by its name, such as "on_success".
    callbacks: dict[str, str]

    @property
    def pending(self) -> int:
        """The members that are waiting or running."""
        return self.total - self.finished - self.failed - self.discarded - self.cancelled

    @property
    def state(self) -> Literal["running", "finished", "failed"]:
        """It has failed if any member ended without finishing."""
        if self.ended_at is None:
            return "running"
        return "finished" if self.finished == self.total else "failed"

    def add(self, jobs: Iterable[PreparedJob], *, conn: Any = None) -> Sequence[Job]:
        """Add all these members or none. Raises `BatchEnded` if it has ended."""
        added: Sequence[Job] = self._queue._intake.add(self.id, jobs, conn)
        return added

    async def aadd(self, jobs: Iterable[PreparedJob], *, conn: Any = None) -> Sequence[Job]:
        added: Sequence[Job] = await self._queue._intake.aadd(self.id, jobs, conn)
        return added

    def wait(self, timeout: Duration | None = None) -> Batch:
        """The batch once it has ended. Raises `TimeoutError`."""
        ended: Batch = self._queue._waits.for_batch(self._queue, self.id, timeout).run()
        return ended

    async def await_end(self, timeout: Duration | None = None) -> Batch:
        ended: Batch = await self._queue._waits.for_batch(self._queue, self.id, timeout).arun()
        return ended

    def cancel(self) -> int:
        """Cancel the pending members, and count them."""
        return int(self._queue.cancel_all(batch=self.id))

    async def acancel(self) -> int:
        return int(await self._queue.acancel_all(batch=self.id))
