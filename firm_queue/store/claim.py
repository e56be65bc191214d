"""Move waiting jobs into a worker's hands."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import sqlalchemy as sa

from firm_core.primitives import Fetch, Move, Take
from firm_core.sql import constant, now, one_of, param
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import LOOP, THREAD, UNSORTED
from firm_queue.model.note import Note
from firm_queue.model.outcome import OPEN, Claim
from firm_queue.model.pace import MOST_CLAIMED
from firm_queue.model.selection import Pool
from firm_queue.model.semaphore import Rule
from firm_queue.schema import claimed, jobs, ready
from firm_queue.store import find
from firm_queue.store.find import Source, Survey

#: Larger arguments are read as their job starts, so that a claim of many stays small.
_INLINE_SIZE = 12_000

CLAIM_COLUMNS = ("queue", "priority", "lane", "due_at", "attempts", "crashes")

_SMALL_ARGUMENTS = sa.case((jobs.c.size <= constant(_INLINE_SIZE), jobs.c.arguments))
_DETAILS = Fetch(
    jobs,
    [
        *jobs.c["name", "labels", "meta"],
        _SMALL_ARGUMENTS,
        *jobs.c["group_name", "unique_name", "batch_id"],
    ],
)
_ARGUMENTS = Statement(sa.select(jobs.c.arguments).where(jobs.c.id == param("id", jobs.c.id)))
_NAME = sa.select(jobs.c.name).where(jobs.c.id == ready.c.job_id).scalar_subquery()
_SORT = Statement(
    sa.update(ready)
    .where(one_of(ready.c.job_id, "ids"))
    .values(lane=sa.case((one_of(_NAME, "async_names"), constant(LOOP)), else_=constant(THREAD)))
)


@dataclass(frozen=True)
class Want:
    pool: Pool
    lane: int
    count: int
    #: So many more are looked at, to block those that are over a limit. The others go back.
    spare: int = 0


@dataclass(frozen=True)
class Request:
    wants: Sequence[Want]
    #: The lane of each job name that the worker knows.
    known: Mapping[str, int]
    #: A limit on all the wants together.
    most: int | None = None
    #: For each limited job name, the rules for given arguments; and the key of all those.
    rules: Mapping[str, Callable[[str], Sequence[Rule]]] = field(default_factory=dict)
    rulebook: str = ""
    #: Jobs under a rate that have started, and semaphores to lock in any case.
    started: Sequence[Claim] = ()
    visits: Sequence[str] = ()
    #: The progress that running jobs have reported, each with the job's id.
    progress: Sequence[tuple[str, Note]] = ()

    @property
    def room(self) -> int:
        return sum(want.count for want in self.wants) if self.most is None else self.most


def has_work(tx: Transaction, request: Request) -> bool:
    """Whether a claim might find something. It only reads."""
    survey = find.survey(tx)
    return any(
        any(_sources(tx, survey, want, request.known))
        or any(find.ready_sources(tx, survey, want.pool, UNSORTED))
        for want in request.wants
    )


def claim(tx: Transaction, survey: Survey, worker_id: str, request: Request) -> list[list[Claim]]:
    """For each want, up to that many jobs, in the order in which they should start."""
    if UNSORTED in survey.lanes:
        async_names = [name for name, lane in request.known.items() if lane == LOOP]
        for pool in {want.pool for want in request.wants}:
            _sort(tx, find.ready_sources(tx, survey, pool, UNSORTED), async_names)
        survey = find.survey(tx)
    claims = []
    room = request.room
    for want in request.wants:
        count = min(want.count, room)
        sources = _sources(tx, survey, want, request.known)
        rows = _take(tx, sources, worker_id, count and count + want.spare)
        claims.append(with_details(tx, rows))
        room -= min(len(rows), count)
    return claims


def with_details(tx: Transaction, rows: Sequence[Row]) -> list[Claim]:
    """Claims for rows that hold a job's id and its `CLAIM_COLUMNS`."""
    if not rows:
        return []
    details = {row[0]: row[1:] for row in tx.fetch(_DETAILS, [row[0] for row in rows])}
    # A job whose record was deleted by hand has no name. It blocks, and in time fails, visibly.
    missing = ("(deleted)", None, None, "[[],{}]")
    return [Claim(*row, *details.get(row[0], missing)) for row in rows]


def reload(tx: Transaction, claims: Sequence[Claim]) -> None:
    by_id = {claim.id: claim for claim in claims}
    for job_id, _, _, meta, arguments, *_ in tx.fetch(_DETAILS, list(by_id)):
        by_id[job_id].meta, by_id[job_id].arguments = meta, arguments


def load_arguments(tx: Transaction, job_id: str) -> str:
    arguments: str = tx.value(_ARGUMENTS, {"id": job_id})
    return arguments


def _sources(
    tx: Transaction, survey: Survey, want: Want, known: Mapping[str, int]
) -> Iterator[Source]:
    yield from find.blocked_sources(tx, survey, want.pool, want.lane, known)
    yield from find.ready_sources(tx, survey, want.pool, want.lane)


def _sort(tx: Transaction, sources: Iterator[Source], async_names: Collection[str]) -> None:
    """Give a lane to at least as many jobs as a claim can take, so that none is overtaken."""
    room = MOST_CLAIMED
    while room and (source := next(sources, None)):
        ids = tx.take(source.take, {**source.params, "limit": room})
        tx.run(_SORT, {"ids": ids, "async_names": async_names})
        room -= len(ids)


def _take(tx: Transaction, sources: Iterator[Source], worker_id: str, count: int) -> list[Row]:
    rows: list[Row] = []
    while len(rows) < count and (source := next(sources, None)):
        params = {**source.params, "worker_id": worker_id, "limit": count - len(rows)}
        rows += sorted(tx.move(_claiming(source.take), params), key=_BY_PRIORITY_THEN_AGE)
    return rows


_BY_PRIORITY_THEN_AGE = itemgetter(2, 4, 0)


@functools.cache
def _claiming(take: Take) -> Move:
    owner = param("worker_id", claimed.c.process_id)
    values = {"since": now(), "process_id": owner, "fate": constant(OPEN)}
    return Move(take, claimed, values, returning=[take.table.c[name] for name in CLAIM_COLUMNS])
