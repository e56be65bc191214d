"""Read and add seals."""

from typing import NamedTuple

import sqlalchemy as sa

from firm_audit.model.seal import GENESIS, Seal
from firm_audit.schema import seals
from firm_audit.store.order import SEQUENCER
from firm_core.sql import constant, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

_last = seals.c.last_position
_HEAD = Statement(
    sa.select(_last, seals.c.hash, seals.c.signature).order_by(_last.desc()).limit(constant(1))
)
_BETWEEN = Statement(
    sa.select(seals).where(_last > param("after"), _last <= param("through")).order_by(_last)
)
_ADD = Statement(sa.insert(seals).values({one.name: param(one.name, one) for one in seals.c}))


class Head(NamedTuple):
    """The end of the chain."""

    position: int = 0
    hash: str = GENESIS
    signature: str | None = None


def head(tx: Transaction) -> Head:
    return Head(*next(iter(tx.rows(_HEAD)), ()))


def ending_between(tx: Transaction, after: int, through: int) -> list[Seal]:
    rows = tx.rows(_BETWEEN, {"after": after, "through": through})
    # psycopg2 gives bytes as a view.
    return [Seal._make(bytes(x) if type(x) is memoryview else x for x in row) for row in rows]


def add(tx: Transaction, seal: Seal) -> bool:
    """Returns False if another sealer came first."""
    SEQUENCER.lock(tx)
    if (last := head(tx).hash) == seal.previous:
        tx.run(_ADD, seal._asdict())
    return last in (seal.previous, seal.hash)  # the second, after a commit whose reply was lost
