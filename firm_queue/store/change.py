"""What an operator does to jobs: retry, discard and cancel."""

from collections.abc import Mapping, Sequence

from firm_core.primitives import Expression, Fetch, Keyed, Move
from firm_core.sql import constant, now
from firm_core.transactions import Transaction
from firm_queue.model.job import State
from firm_queue.schema import EXECUTIONS, TABLES, jobs, limited
from firm_queue.store import groups, release, uniques

Change = Mapping[State, list[Move]]

_TIES = Fetch(jobs, list(jobs.c["name", "group_name", "unique_name"]))


def _change(sources: Sequence[State], target: State, **values: Expression) -> Change:
    return {
        source: [
            Move(Keyed(table), EXECUTIONS[target], {"since": now(), **values})
            for state, table in TABLES
            if state == source
        ]
        for source in sources
    }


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
CANCEL = _change(_WAITING, "cancelled")


def apply(tx: Transaction, how: Change, states: Sequence[State], ids: Sequence[str]) -> set[str]:
    """Returns the jobs that were in one of `states`."""
    moves = [move for state in states for move in how[state]]
    ties = {job: rest for job, *rest in tx.fetch(_TIES, ids)}
    if how is RETRY:
        moved = _move(tx, moves, ids)
        grouped = {job: ties[job][1] for job in sorted(moved) if job in ties and ties[job][1]}
        present = groups.places_of(tx, grouped)  # a failed one has never left
        groups.join(tx, [pair for pair in grouped.items() if pair[0] not in present])
        return moved
    # The order of a worker's locks: other jobs' rows, semaphores, and then the waiters' rows.
    keys = uniques.lock_those_of(tx, [(job, name, key) for job, (name, _, key) in ties.items()])
    moved = _move(tx, [move for move in moves if move.source is not limited], ids)
    removal = release.Removal(tx, {job: group for job, (_, group, _) in ties.items()})
    moved |= _move(tx, [move for move in moves if move.source is limited], ids)
    removal.finish(moved)
    uniques.free(tx, [key for job, key in keys.items() if job in moved])
    return moved


def _move(tx: Transaction, moves: Sequence[Move], ids: Sequence[str]) -> set[str]:
    return {job for move in moves for (job,) in tx.move(move, {"keys": ids})}
