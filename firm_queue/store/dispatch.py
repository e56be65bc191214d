"""Move jobs on whose time has come: due ones to ready, and hopelessly blocked ones to failed."""

import sqlalchemy as sa

from firm_core.primitives import Move, Take
from firm_core.quantities import microseconds
from firm_core.sql import constant, now, param
from firm_core.statements import Params, Statement
from firm_core.transactions import Transaction
from firm_queue.errors import UnknownJob
from firm_queue.model.outcome import Outcome, describe
from firm_queue.schema import blocked, ready, scheduled
from firm_queue.store import find, register, uniques
from firm_queue.store.claim import CLAIM_COLUMNS, with_details
from firm_queue.store.conclude import conclude
from firm_queue.store.record import place

BATCH = 1000

# Strictly before now, because SQLite's clock is cut to milliseconds.
_DUE = Take(
    scheduled, "firm_queue_scheduled_by_time", scheduled.c.due_at < now(), [scheduled.c.due_at]
)
_DISPATCH = Move(_DUE, ready, {"since": now()})

_TOO_LONG = sa.and_(
    blocked.c.waits_for == param("name", blocked.c.waits_for),
    blocked.c.queue == param("queue", blocked.c.queue),
    blocked.c.since < now() - param("patience"),
)
_ANY_TOO_LONG = Statement(sa.select(blocked.c.job_id).where(_TOO_LONG).limit(constant(1)))
_GIVE_UP = Move(
    Take(blocked, "firm_queue_blocked_by_age", _TOO_LONG, [blocked.c.since]),
    None,
    returning=[blocked.c[name] for name in CLAIM_COLUMNS],
)


def dispatch(tx: Transaction) -> int:
    return len(tx.move(_DISPATCH, {"limit": BATCH}))


def forsaken(tx: Transaction, patience: float) -> list[tuple[str, str]]:
    """Names and queues that no worker can run, and that have waited for over `patience`."""
    overdue = [
        (name, queue)
        for name, queue in find.blocked_groups(tx)
        if tx.rows(_ANY_TOO_LONG, _params(name, queue, patience))
    ]
    abilities = register.abilities(tx) if overdue else []
    return [
        (name, queue)
        for name, queue in overdue
        if not any(name in names and pool.serves(queue) for names, pool in abilities)
    ]


def fail_unknown(tx: Transaction, name: str, queue: str, patience: float) -> list[Outcome]:
    rows = tx.move(_GIVE_UP, {**_params(name, queue, patience), "limit": BATCH})
    error = UnknownJob(
        f"No worker that knows {name!r} and serves {queue!r} came within {patience:g} s. "
        "Check the name, and that the workers import the job's module; then retry the job."
    )
    report = describe(error)
    outcomes = [Outcome(claim, "failed", report=report) for claim in with_details(tx, rows)]
    place(tx, outcomes)
    held = [(one.claim.id, name, one.claim.unique) for one in outcomes]
    uniques.free(tx, list(uniques.lock_those_of(tx, held).values()))
    conclude(tx, outcomes)
    return outcomes


def _params(name: str, queue: str, patience: float) -> Params:
    return {"name": name, "queue": queue, "patience": microseconds(patience)}
