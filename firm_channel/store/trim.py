"""Delete the oldest messages, and leave a mark that tells readers how far that went."""

from collections.abc import Sequence

import sqlalchemy as sa

from firm_channel.schema import messages
from firm_channel.store.order import SEQUENCER
from firm_core.primitives import Keyed, Move
from firm_core.sql import constant, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

BATCH = 1000
_BATCH_BYTES = 16 * 2**20

_row = messages.c
_FIRST = Statement(
    sa.select(_row.created_at, _row.size, _row.position, _row.id)
    .where(_row.position > constant(0))
    .order_by(_row.position)
    .limit(param("limit"))
)
_DELETE = Move(Keyed(messages), None)


def oldest(tx: Transaction) -> int | None:
    """When the first message was created."""
    moment: int | None = tx.value(_FIRST, {"limit": 1})
    return moment


def next_batch(tx: Transaction, until: int) -> list[tuple[int, int]]:
    """The positions and ids of the first messages, as long as they were created by `until`."""
    if (first := oldest(tx)) is None or first > until:
        return []
    batch, room = [], _BATCH_BYTES
    for created_at, size, position, key in tx.rows(_FIRST, {"limit": BATCH}):
        if created_at > until or room <= 0:
            break
        batch.append((position, key))
        room -= size
    return batch


def delete(tx: Transaction, batch: Sequence[tuple[int, int]]) -> int:
    count = tx.transfer(_DELETE, {"keys": sorted(key for _, key in batch)})
    SEQUENCER.mark_trimmed(tx, batch[-1][0])
    return count
