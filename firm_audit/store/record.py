"""Add events. They get their positions later, so a writer takes no shared lock."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from firm_audit.model.draft import Draft
from firm_audit.schema import events
from firm_core.sql import narrowed, now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

_GIVEN = narrowed(events, ["created_at", *Draft._fields])
_ONE = Statement(
    sa.insert(_GIVEN).values(
        created_at=now(), **{name: param(name, _GIVEN.c[name]) for name in Draft._fields}
    )
)


def one(tx: Transaction, draft: Draft) -> None:
    tx.run(_ONE, draft._asdict())


def many(tx: Transaction, chunks: Iterable[Sequence[Draft]]) -> None:
    for chunk in chunks:
        if len(chunk) == 1:
            one(tx, chunk[0])
        else:
            # A time for each chunk: a page of history passes over those that share its cursor's.
            moment = (tx.now(),)
            tx.insert_many(_GIVEN, [moment + draft for draft in chunk])
