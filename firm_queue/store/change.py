"""What an operator does to jobs: retry, discard and cancel."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from firm_core.primitives import Expression, Fetch, Keyed, Move
from firm_core.sql import constant, now
from firm_core.transactions import Transaction
from firm_queue.model.job import State
from firm_queue.schema import EXECUTIONS, TABLES, dependent, jobs, limited, ready
from firm_queue.store import fates, groups, links, release, uniques


class Change(NamedTuple):
    #: The states that it works on.
    sources: Sequence[State]
    target: State
    moves: Sequence[tuple[State, Move]]


class _Ties(NamedTuple):
    name: str
    group: str | None
    unique: str | None
    batch: str | None


_TIES = Fetch(jobs, list(jobs.c["name", "group_name", "unique_name", "batch_id"]))
_WAIT_AGAIN = Move(Keyed(ready), dependent)


def _change(sources: Sequence[State], target: State, **values: Expression) -> Change:
    moves = [
        (source, Move(Keyed(table), EXECUTIONS[target], {"since": now(), **values}))
        for source in sources
        for state, table in TABLES
        if state == source != "claimed"
    ]
    return Change(sources, target, moves)


# In the order of a job's life, so that one which moves on meanwhile is still met.
_WAITING: list[State] = ["scheduled", "ready", "blocked"]

RETRY = _change(
    ["failed", "discarded", "cancelled"],
    "ready",
    due_at=now(),
    attempts=constant(0),
    crashes=constant(0),
)
DISCARD = _change([*_WAITING, "failed"], "discarded")
CANCEL = _change([*_WAITING, "claimed"], "cancelled")


def apply(tx: Transaction, how: Change, states: Sequence[State], ids: Sequence[str]) -> set[str]:
    """Returns the jobs that were in one of `states`."""
    moves = [pair for pair in how.moves if pair[0] in states]
    ties = {job: _Ties(*rest) for job, *rest in tx.fetch(_TIES, ids)}
    # A claimed job is its worker's to move. First, as a worker locks its claims before the rest.
    asked = fates.cancel(tx, ids) if "claimed" in states else set()
    moved = (_retry if how is RETRY else _remove)(tx, moves, ids, ties)
    batches = {job: one.batch for job, one in ties.items() if one.batch and job in moved}
    links.count_moves(tx, [(batch, moved[job], how.target) for job, batch in batches.items()])
    return asked.union(moved)


def _retry(
    tx: Transaction, moves: list[tuple[State, Move]], ids: Sequence[str], ties: Mapping[str, _Ties]
) -> dict[str, State]:
    moved = _move(tx, moves, ids)
    grouped = {job: group for job in sorted(moved) if job in ties and (group := ties[job].group)}
    present = groups.places_of(tx, grouped)  # a failed one has never left
    groups.join(tx, [pair for pair in grouped.items() if pair[0] not in present])
    if waiting := links.renew(tx, moved):
        tx.move(_WAIT_AGAIN, {"keys": sorted(waiting)})
    return moved


def _remove(
    tx: Transaction, moves: list[tuple[State, Move]], ids: Sequence[str], ties: Mapping[str, _Ties]
) -> dict[str, State]:
    # The order of a worker's locks: other jobs' rows, semaphores, and then the waiters' rows.
    keys = uniques.lock_those_of(tx, [(job, one.name, one.unique) for job, one in ties.items()])
    moved = _move(tx, [pair for pair in moves if pair[1].source is not limited], ids)
    removal = release.Removal(tx, {job: one.group for job, one in ties.items()})
    moved |= _move(tx, [pair for pair in moves if pair[1].source is limited], ids)
    removal.finish(moved)
    uniques.free(tx, [key for job, key in keys.items() if job in moved])
    links.alert_dependents(tx, moved)
    return moved


def _move(
    tx: Transaction, moves: Iterable[tuple[State, Move]], ids: Sequence[str]
) -> dict[str, State]:
    """Each job that has moved, with the state that it has left."""
    return {job: source for source, move in moves for (job,) in tx.move(move, {"keys": ids})}
