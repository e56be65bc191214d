"""Pause and resume queues."""

import sqlalchemy as sa

from firm_core.primitives import InsertIfAbsent
from firm_core.sql import now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.schema import pauses

_QUEUE = param("name", pauses.c.queue)
_PAUSE = InsertIfAbsent(pauses, {"queue": _QUEUE, "since": now()})
_RESUME = Statement(sa.delete(pauses).where(pauses.c.queue == _QUEUE))
_PAUSED = Statement(sa.select(pauses.c.queue))


def pause(tx: Transaction, queue: str) -> None:
    tx.insert_if_absent(_PAUSE, {"name": queue})


def resume(tx: Transaction, queue: str) -> None:
    tx.run(_RESUME, {"name": queue})


def paused_queues(tx: Transaction) -> set[str]:
    return {queue for (queue,) in tx.rows(_PAUSED)}
