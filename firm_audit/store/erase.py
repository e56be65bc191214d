"""The one change that an event can undergo."""

from collections.abc import Iterable
from itertools import chain

import sqlalchemy as sa

from firm_audit.model.event import Row
from firm_audit.model.proof import PARTS
from firm_audit.schema import events
from firm_core.sql import param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

_NAMES = [*chain.from_iterable(PARTS.values()), "salts", "erased_by"]
_REWRITE = Statement(
    sa.update(events)
    .where(events.c.id == param("row"))
    .values({name: param(name, events.c[name]) for name in _NAMES})
)


def rewrite(tx: Transaction, rows: Iterable[Row]) -> None:
    for row in rows:
        tx.run(_REWRITE, {**row._asdict(), "row": row.id})
