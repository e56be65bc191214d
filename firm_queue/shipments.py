"""Jobs with their ids, ready to be written as often as a transaction has to be tried."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self, overload

from firm_core import keys
from firm_core.borrowed import Conn
from firm_core.errors import FirmError
from firm_core.owned import Mode
from firm_core.quantities import from_moment
from firm_core.spool import Spool
from firm_core.transactions import Transaction
from firm_queue.errors import GONE, JobNotFound
from firm_queue.model.batch import Batch, Counts
from firm_queue.model.job import Job, PreparedJob, Ties
from firm_queue.store import batches, links, remains
from firm_queue.store import enqueue as store
from firm_queue.store.screen import Candidate, Verdicts, screen

_UNTIED = Ties()


class Joining(NamedTuple):
    """The batch that the jobs go into. It has `callbacks` if it is to be made."""

    id: str
    name: str | None = None
    callbacks: Mapping[str, PreparedJob] | None = None
    #: Whether a running member of it adds them.
    is_members: bool = False


class Plain:
    """One job that takes the fewest round trips."""

    mode = Mode.INSERT

    def __init__(self, queue: object, job: PreparedJob) -> None:
        self._queue = queue
        self._job = job
        self._id = keys.new_key()
        # It saves a round trip by not asking the time, so the snapshot shows ours.
        self._moment = time.time_ns() // 1000

    def write(self, tx: Transaction) -> None:
        store.enqueue_plain(tx, self._id, self._job)

    def job(self) -> Job:
        return _snapshot(self._id, self._job, self._moment, None)._bind(self._queue)


class Bulk(Sequence[Job]):
    """Any jobs. Each snapshot is made when asked for, so millions cost little."""

    mode = Mode.WRITE

    def __init__(self, queue: object, conn: Conn, joining: Joining | None) -> None:
        self._queue = queue
        self._is_callers = conn is not None
        self._joining = joining
        self._batch_id = joining.id if joining else None
        self._screened: list[tuple[int, str, Ties]] = []
        self._awaited: set[str] = set()
        self._added = store.Added(0, Verdicts())

    @classmethod
    def spooled(
        cls, queue: object, jobs: Iterable[PreparedJob], conn: Conn, joining: Joining | None
    ) -> Self:
        bulk, spool = cls(queue, conn, joining), Spool(PreparedJob)
        for chunk in store.chunked(jobs):
            bulk._inspect(chunk, len(spool))
            spool.add(chunk)
        return bulk._number(spool)

    def holding(self, jobs: list[PreparedJob]) -> Self:
        self._inspect(jobs, 0)
        return self._number(jobs)

    def write(self, tx: Transaction) -> None:
        if (self._screened or self._joining) and self._added.moment and self._has_committed(tx):
            return  # only the reply was lost, and now the jobs would meet themselves
        numbers = self._numbers
        candidates = [Candidate(keys.spell(numbers[at]), n, ties) for at, n, ties in self._screened]
        verdicts = Verdicts(refusal=self._refusal(tx))
        if not verdicts.refusal:
            verdicts = screen(tx, candidates, is_callers=self._is_callers)
        if (joining := self._joining) and not verdicts.refusal:
            if joining.callbacks is not None:
                batches.create(tx, joining.id, joining.name, joining.callbacks)
            links.count(tx, {joining.id: Counts(len(self), discarded=len(verdicts.dropped))})
        chunks = self._jobs.chunks() if isinstance(self._jobs, Spool) else [self._jobs]
        ids = map(keys.spell, self._numbers)
        self._added = store.enqueue(
            tx, ids, chunks, verdicts, is_callers=self._is_callers, batch=self._batch_id
        )

    def accepted(self) -> Self:
        if refusal := self._added.verdicts.refusal:
            raise refusal
        self._screened, self._awaited = [], set()
        return self

    def job(self) -> Job:
        return self.accepted()[0]

    def batch(self) -> Batch:
        assert self._joining
        counts = Counts(len(self), discarded=len(self._added.verdicts.dropped))
        created_at = from_moment(self._added.moment)
        return Batch(*self._joining[:2], created_at, None, *counts, {})._bind(self._queue)

    def _inspect(self, jobs: list[PreparedJob], start: int) -> None:
        self._screened += store.to_screen(jobs, start)
        self._awaited.update(*[job.ties.after for job in jobs if job.ties])

    def _number(self, jobs: Spool[PreparedJob] | list[PreparedJob]) -> Self:
        self._jobs, self._numbers = jobs, keys.reserve(len(jobs))
        return self

    def _refusal(self, tx: Transaction) -> FirmError | None:
        # A caller's snapshot may be older than a job. If there is none, the dependent fails.
        awaited = [] if self._is_callers else sorted(self._awaited)
        for start in range(0, len(awaited), 5000):
            some = set(awaited[start : start + 5000])
            if missing := some - remains.states_of(tx, some).keys():
                return JobNotFound(f"after= names the id {min(missing)}, which no job has. {GONE}")
        if self._joining and self._joining.callbacks is None:
            return batches.hold_open(tx, self._joining.id, for_member=self._joining.is_members)
        return None

    def _has_committed(self, tx: Transaction) -> bool:
        twins = self._added.verdicts.twins
        first = next((one for one in map(keys.spell, self._numbers) if one not in twins), None)
        return first is not None and bool(remains.states_of(tx, [first]))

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
            return added.twins[job_id]._bind(self._queue)
        prepared = self._jobs[number - self._numbers.start]
        job = _snapshot(job_id, prepared, added.moment, self._batch_id)
        if job_id in added.verdicts.dropped:
            job = replace(job, state="discarded")
        return job._bind(self._queue)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} enqueued jobs>"


def _snapshot(job_id: str, job: PreparedJob, moment: int, batch: str | None) -> Job:
    due, ties = store.due_at(job, moment), job.ties or _UNTIED
    enqueued_at = from_moment(moment)
    return Job(
        id=job_id,
        name=job.name,
        state="blocked" if ties.after else "scheduled" if due > moment else "ready",
        queue=job.queue,
        priority=job.priority,
        labels=job.labels,
        enqueued_at=enqueued_at,
        due_at=from_moment(due),
        since=enqueued_at,
        arguments=job.arguments,
        group=ties.group,
        unique=ties.unique,
        batch=batch,
        after=ties.after,
    )
