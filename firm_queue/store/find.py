"""Find where a pool's next jobs are, without locking anything or reading past a backlog."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from firm_core.primitives import Expression, Take, key_of
from firm_core.sql import constant, one_of, onward_from, param
from firm_core.statements import Params, Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import LOOP, THREAD, UNSORTED
from firm_queue.model.selection import ANY_QUEUE, Pattern, Pool
from firm_queue.schema import blocked, dependencies, pauses, ready
from firm_queue.store.pause import paused_queues


class Source(NamedTuple):
    take: Take
    params: Params


class _Head(NamedTuple):
    """The first job of a queue, or of a lane."""

    priority: int
    due_at: int
    job_id: str
    queue: str = ""


@dataclass(frozen=True)
class Survey:
    #: The first ready job of each lane that has one, in any queue.
    lanes: Mapping[int, _Head]
    paused: Collection[str]
    any_blocked: bool
    #: Whether any job waits for another to finish.
    any_awaited: bool


def _in_order(table: sa.Table) -> list[Expression]:
    return [table.c.priority, table.c.due_at, table.c.job_id]


def _first(
    columns: Sequence[Expression], where: Expression, order: list[Expression]
) -> sa.Select[object]:
    return sa.select(*columns).where(where).order_by(*order).limit(constant(1))


def _head(table: sa.Table, where: Expression) -> Statement:
    columns: list[Expression] = [*_in_order(table), table.c.queue]
    return Statement(_first(columns, where, [table.c.queue, *_in_order(table)]))


_LANES = (THREAD, LOOP, UNSORTED)
_LANE = ready.c.lane == param("lane", ready.c.lane)
_QUEUE = param("queue", ready.c.queue)
_NAME = param("name", blocked.c.waits_for)
_PRIORITY = param("priority", ready.c.priority)

# The survey has a row for each lane that has a job, and for these three, as if they were lanes.
_ANY_PAUSE, _ANY_BLOCKED, _ANY_AWAITED = -1, -2, -3


def _survey_row(
    table: sa.Table, lane: int, head: list[Expression], where: Expression, order: list[Expression]
) -> sa.Select[object]:
    columns = [column.label(f"c{index}") for index, column in enumerate([constant(lane), *head])]
    return sa.select(_first(columns, where, order).select_from(table).subquery())


def _any_row(table: sa.Table, lane: int) -> sa.Select[object]:
    return _survey_row(
        table, lane, [constant(0), constant(0), sa.null()], sa.true(), [key_of(table)]
    )


def _surveying(beyond: Callable[[int], Expression]) -> Statement:
    order = _in_order(ready)
    return Statement(
        sa.union_all(
            *(
                _survey_row(
                    ready, lane, order, (ready.c.lane == constant(lane)) & beyond(lane), order
                )
                for lane in _LANES
            ),
            _any_row(pauses, _ANY_PAUSE),
            _any_row(blocked, _ANY_BLOCKED),
            _any_row(dependencies, _ANY_AWAITED),
        )
    )


_SURVEY = _surveying(lambda lane: sa.true())
_SURVEY_ONWARD = _surveying(lambda lane: onward_from(_in_order(ready), f"_{lane}"))
_END = _Head(2**31 - 1, 2**62, "")
_HEAD_FROM = _head(ready, _LANE & (ready.c.queue >= _QUEUE))
_HEAD_AFTER = _head(ready, _LANE & (ready.c.queue > _QUEUE))
_BLOCKED_HEAD_AFTER = _head(blocked, (blocked.c.waits_for == _NAME) & (blocked.c.queue > _QUEUE))
_BLOCKED_NAME_AFTER = Statement(
    _first([blocked.c.waits_for], blocked.c.waits_for > _NAME, [blocked.c.waits_for])
)

# Each starts at a head. Before it lie the remains of earlier claims, which are slow to lock past.
_ONWARD = _LANE & onward_from(_in_order(ready))
_ANY_QUEUE = Take(ready, "firm_queue_ready_in_order", _ONWARD, _in_order(ready))
_ONE_QUEUE = Take(
    ready, "firm_queue_ready_by_queue", _ONWARD & (ready.c.queue == _QUEUE), _in_order(ready)
)
# Several queues, but not all. Keeping to the priority of their first job means that a paused or
# unserved backlog is never read from end to end.
_SOME_QUEUES = Take(
    ready,
    "firm_queue_ready_in_order",
    sa.and_(
        _LANE,
        ready.c.priority == _PRIORITY,
        onward_from([ready.c.due_at, ready.c.job_id]),
        one_of(ready.c.queue, "queues"),
    ),
    _in_order(ready),
)
_BLOCKED = Take(
    blocked,
    "firm_queue_blocked_by_queue",
    (blocked.c.waits_for == _NAME) & (blocked.c.queue == _QUEUE),
    _in_order(blocked),
)


def survey(tx: Transaction, after: Survey | None = None) -> Survey:
    """One statement, unless a queue is paused. It is all that an idle poll costs.

    With `after`, it looks only onward from the jobs that were first then.
    """
    if after:
        starts = ((lane, after.lanes.get(lane, _END)._asdict()) for lane in _LANES)
        params = {f"{name}_{lane}": head[name] for lane, head in starts for name in head}
        rows = tx.rows(_SURVEY_ONWARD, params)
    else:
        rows = tx.rows(_SURVEY)
    heads = {lane: _Head(*head) for lane, *head in rows}
    paused = paused_queues(tx) if heads.pop(_ANY_PAUSE, None) else ()
    any_blocked, any_awaited = (bool(heads.pop(one, None)) for one in (_ANY_BLOCKED, _ANY_AWAITED))
    return Survey(heads, paused, any_blocked, any_awaited)


def ready_sources(tx: Transaction, survey: Survey, pool: Pool, lane: int) -> Iterator[Source]:
    """Where to take from, best first. Each is found after the one before has been used."""
    paused = survey.paused
    for pattern in pool.included if lane in survey.lanes else ():
        if pattern == ANY_QUEUE and not pool.excluded and not paused:
            yield Source(_ANY_QUEUE, {"lane": lane, **survey.lanes[lane]._asdict()})
            return
        tried = None
        while heads := [
            head
            for head in _heads(tx, pattern, lane)
            if head.queue not in paused and pool.serves(head.queue)
        ]:
            best = min(heads)
            if len(heads) == 1:
                yield Source(_ONE_QUEUE, {"lane": lane, **best._asdict()})
                break
            if best.priority == tried:  # what is left of it is locked by other workers
                break
            tried = best.priority
            queues = [head.queue for head in heads]
            yield Source(_SOME_QUEUES, {"lane": lane, "queues": queues, **best._asdict()})


def blocked_groups(tx: Transaction) -> Iterator[tuple[str, str]]:
    """Each job name that blocked jobs wait for, with each queue that they are in."""
    name = ""
    while name := tx.value(_BLOCKED_NAME_AFTER, {"name": name}):
        queue = ""
        while rows := tx.rows(_BLOCKED_HEAD_AFTER, {"name": name, "queue": queue}):
            queue = _Head(*rows[0]).queue
            yield name, queue


def blocked_sources(
    tx: Transaction, survey: Survey, pool: Pool, lane: int, known: Mapping[str, int]
) -> Iterator[Source]:
    """Jobs that have been waiting for a worker with one of the `known` names."""
    for name, queue in blocked_groups(tx) if survey.any_blocked else ():
        if known.get(name) == lane and queue not in survey.paused and pool.serves(queue):
            yield Source(_BLOCKED, {"name": name, "queue": queue})


def _heads(tx: Transaction, pattern: Pattern, lane: int) -> Iterator[_Head]:
    """Hop through the index from queue to queue: one short read each, whatever their length."""
    rows = tx.rows(_HEAD_FROM, {"lane": lane, "queue": pattern.text})
    while rows and pattern.matches((head := _Head(*rows[0])).queue):
        yield head
        rows = (
            tx.rows(_HEAD_AFTER, {"lane": lane, "queue": head.queue}) if pattern.is_prefix else []
        )
