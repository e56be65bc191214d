"""Delete the oldest events and their seals, behind a mark that the triggers go by."""

import sqlalchemy as sa

from firm_audit.schema import events, seals
from firm_audit.store.order import SEQUENCER
from firm_core.primitives import Keyed, Move, Scan
from firm_core.sql import constant, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

BATCH = 1000

_row = events.c
_FIRST = Scan(
    events,
    f"{events.name}_in_order",
    [_row.id, _row.position],
    (_row.position > param("after")) & (_row.position <= param("through")),
    _row.position,
)
_OLDEST = Statement(
    sa.select(_row.created_at)
    .where(_row.position > constant(0))
    .order_by(_row.position)
    .limit(constant(1))
)
_DELETE = Move(Keyed(events), None)
_DELETE_SEALS = Statement(sa.delete(seals).where(seals.c.last_position <= param("through")))


def oldest(tx: Transaction) -> int | None:
    """When the first event was recorded."""
    moment: int | None = tx.value(_OLDEST)
    return moment


def some(tx: Transaction, through: int) -> tuple[int, int]:
    """Delete the next batch up to this position. Returns how many, and where the mark is now."""
    SEQUENCER.lock(tx)
    after = SEQUENCER.trimmed(tx)
    rows = tx.scan(_FIRST, {"after": after, "through": through, "limit": BATCH})
    if len(rows) == BATCH:
        through = max(position for _, position in rows)
    SEQUENCER.mark_trimmed(tx, through)
    if rows:
        tx.transfer(_DELETE, {"keys": sorted(key for key, _ in rows)})
    tx.run(_DELETE_SEALS, {"through": through})
    return len(rows), through
