"""Add events. They get their positions later, so a writer takes no shared lock."""

from collections.abc import Iterable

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


def many(tx: Transaction, drafts: Iterable[Draft]) -> None:
    """They share a time, so not too many: a page of history passes over those of its cursor's."""
    moment = (tx.now(),)
    tx.insert_as_made(_GIVEN, (moment + draft for draft in drafts))
