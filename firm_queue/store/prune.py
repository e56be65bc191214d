"""Delete jobs that ended longer ago than the retention."""

import sqlalchemy as sa

from firm_core.primitives import Keyed, Move, Take
from firm_core.quantities import microseconds
from firm_core.sql import constant, now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import State
from firm_queue.schema import EXECUTIONS, failures, jobs, labels, notes
from firm_queue.store import links, remains

BATCH = 1000

_ENDED: tuple[State, ...] = ("finished", "discarded", "cancelled")
_CUTOFF = now() - param("retention")


def _expired(state: State) -> Take:
    table = EXECUTIONS[state]
    return Take(table, f"firm_queue_{state}_by_age", table.c.since <= _CUTOFF, [table.c.since])


_EXPIRED = [_expired(state) for state in _ENDED]
_ANY_EXPIRED = Statement(
    sa.select(
        *(
            sa.select(take.table.c.since)
            .where(take.where)
            .order_by(*take.order_by)
            .limit(constant(1))
            .scalar_subquery()
            for take in _EXPIRED
        )
    )
)
_DELETE_EXPIRED = {state: Move(take, None) for state, take in zip(_ENDED, _EXPIRED, strict=True)}
_DELETE_THE_REST = [Move(Keyed(table), None) for table in (jobs, labels, failures, notes)]


def any_expired(tx: Transaction, retention: float) -> bool:
    return any(tx.rows(_ANY_EXPIRED, {"retention": microseconds(retention)})[0])


def prune(tx: Transaction, retention: float) -> bool:
    """Returns whether there may be more."""
    params = {"retention": microseconds(retention), "limit": BATCH}
    deleted = {
        job: how for how, move in _DELETE_EXPIRED.items() for (job,) in tx.move(move, params)
    }
    if deleted:
        for move in _DELETE_THE_REST:
            tx.move(move, {"keys": list(deleted)})
        links.delete(tx, [edge for some in links.awaiting(tx, deleted).values() for edge in some])
        remains.leave(tx, deleted)
    return len(deleted) >= BATCH
