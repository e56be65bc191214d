"""Take back the claims of a worker that has gone."""

from dataclasses import dataclass

import sqlalchemy as sa

from firm_core.primitives import Fetch, Keyed, Move
from firm_core.quantities import microseconds
from firm_core.sql import now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.outcome import OPEN, Outcome, crashed, fated, released
from firm_queue.schema import claimed, processes
from firm_queue.store import release
from firm_queue.store.claim import CLAIM_COLUMNS, with_details
from firm_queue.store.conclude import conclude
from firm_queue.store.record import place
from firm_queue.store.register import deregister

_HELD = claimed.c.process_id == param("worker_id", claimed.c.process_id)
_HELD_IDS = Statement(sa.select(claimed.c.job_id).where(_HELD))
_LET_GO = Move(Keyed(claimed, _HELD), None, returning=list(claimed.c[*CLAIM_COLUMNS, "fate"]))
_TRY = Fetch(claimed, [], locking=True, skip_locked=True)

_EXPIRING = sa.select(processes.c.id, processes.c.hostname, processes.c.pid).where(
    processes.c.expires_at < now() + param("within")
)
_LOOK = Statement(_EXPIRING)
_LOCK = Statement(_EXPIRING.with_for_update(skip_locked=True))


@dataclass(frozen=True)
class Recovery:
    worker_id: str
    #: How the worker went, in words that follow its name.
    cause: str
    was_registered: bool
    outcomes: list[Outcome]


def any_expiring(tx: Transaction, within: float) -> bool:
    return bool(tx.rows(_LOOK, {"within": microseconds(within)}))


def lock_expired(tx: Transaction) -> list[tuple[str, str]]:
    """The workers whose time has run out, each with the cause to give `recover`.

    Not one with a job's own transaction still open on a claim: that may yet commit.
    """
    return [
        (worker_id, f"(pid {pid} on {hostname}) stopped sending heartbeats")
        for worker_id, hostname, pid in tx.rows(_LOCK, {"within": 0})
        if len(ids := _held_ids(tx, worker_id)) == len(tx.fetch(_TRY, ids))
    ]


def recover(tx: Transaction, worker_id: str, cause: str, crash_limit: int | None) -> Recovery:
    """With no `crash_limit` it was a shutdown, and the jobs go back without a mark."""
    was_registered = deregister(tx, worker_id)
    ids = _held_ids(tx, worker_id)
    rows = tx.move(_LET_GO, {"keys": ids, "worker_id": worker_id}) if ids else []
    outcomes = []
    for claim, (*_, fate) in zip(with_details(tx, [row[:-1] for row in rows]), rows, strict=True):
        if crash_limit is None or fate != OPEN:
            outcomes.append(fated(released(claim), fate))
        else:
            alone = len(rows) == 1
            outcomes.append(
                crashed(claim, f"the worker {cause}", was_alone=alone, limit=crash_limit)
            )
    place(tx, outcomes)
    release.after_recovery(tx, outcomes)
    conclude(tx, outcomes)
    return Recovery(worker_id, cause, was_registered, outcomes)


def _held_ids(tx: Transaction, worker_id: str) -> list[str]:
    return [job_id for (job_id,) in tx.rows(_HELD_IDS, {"worker_id": worker_id})]
