"""Tell batches and dependents that jobs have ended, in the transaction that ends them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa

from firm_core import keys
from firm_core.primitives import Fetch, Keyed, Move
from firm_core.sql import constant, one_of
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.batch import Counts
from firm_queue.model.job import State
from firm_queue.schema import batch_counts, dependencies

_edge = dependencies.c
_ON_JOBS = Statement(sa.select(_edge.id, _edge.after_id).where(one_of(_edge.after_id, "ids")))
_OF_JOBS = Statement(
    sa.select(*_edge["id", "job_id", "after_id"]).where(one_of(_edge.job_id, "ids"))
)
_LOCK = Fetch(dependencies, [_edge.job_id], locking=True)
_MARK = {
    is_due: Statement(
        sa.update(dependencies).where(one_of(_edge.id, "ids")).values(is_due=constant(int(is_due)))
    )
    for is_due in (False, True)
}
_DELETE = Move(Keyed(dependencies), None)

_AT_ONCE = 10_000


def count(tx: Transaction, changes: Mapping[str, Counts]) -> None:
    rows = [(keys.new_key(), batch, 1, *change) for batch, change in changes.items()]
    tx.insert_many(batch_counts, rows)


def count_moves(tx: Transaction, moves: Iterable[tuple[str, State, State]]) -> bool:
    """Each is a member's batch, and the states that it has left and entered. True if any counts."""
    parts = defaultdict(list)
    for (batch, source, target), members in Counter(moves).items():
        parts[batch].append(Counts.of_move(source, target, members))
    changes = {batch: total for batch, some in parts.items() if any(total := Counts.sum(some))}
    count(tx, changes)
    return bool(changes)


def alert_dependents(tx: Transaction, ended: Collection[str]) -> bool:
    """True if there are any. One whose enqueue commits later is due from its start."""
    if edges := list(awaited(tx, ended)):
        mark(tx, edges, is_due=True)
    return bool(edges)


def awaited(tx: Transaction, ids: Collection[str]) -> dict[str, str]:
    """The dependencies on these jobs, each with its job."""
    return dict(tx.rows(_ON_JOBS, {"ids": ids})) if ids else {}


def awaiting(tx: Transaction, ids: Collection[str]) -> dict[str, dict[str, str]]:
    """For those of the jobs that have dependencies: each one, and the job that it is on."""
    found: dict[str, dict[str, str]] = {}
    for edge, job, after in tx.rows(_OF_JOBS, {"ids": ids}) if ids else ():
        found.setdefault(job, {})[edge] = after
    return found


def renew(tx: Transaction, ids: Collection[str]) -> set[str]:
    """For jobs that are being retried. Returns those that must first wait for others again."""
    edges = sorted(edge for some in awaiting(tx, ids).values() for edge in some)
    locked: dict[str, str] = dict(tx.fetch(_LOCK, edges))
    mark(tx, list(locked), is_due=True)
    return set(locked.values())


def mark(tx: Transaction, edges: Sequence[str], *, is_due: bool) -> None:
    for start in range(0, len(edges), _AT_ONCE):
        tx.run(_MARK[is_due], {"ids": edges[start : start + _AT_ONCE]})


def delete(tx: Transaction, edges: Sequence[str]) -> None:
    for start in range(0, len(edges), _AT_ONCE):
        tx.move(_DELETE, {"keys": edges[start : start + _AT_ONCE]})
