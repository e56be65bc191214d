"""Add messages. They get their positions later, so a publisher takes no shared lock."""

from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from firm_channel.model.message import Outgoing
from firm_channel.schema import messages
from firm_core.sql import narrowed, now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

_NAMES = ("token", "created_at", *Outgoing.__struct_fields__)
#: The columns that a publisher fills.
_GIVEN = narrowed(messages, _NAMES)
_ONE = Statement(
    sa.insert(_GIVEN).values(
        {name: now() if name == "created_at" else param(name, _GIVEN.c[name]) for name in _NAMES}
    )
)


def one(tx: Transaction, message: Outgoing, token: str | None) -> None:
    tx.run(_ONE, {"token": token, **msgspec.structs.asdict(message)})


def many(tx: Transaction, chunks: Iterable[list[Outgoing]], token: str | None) -> None:
    moment = tx.now()
    for chunk in chunks:
        rows = [(None, moment, *msgspec.structs.astuple(message)) for message in chunk]
        tx.insert_many(_GIVEN, [(token, *rows[0][1:]), *rows[1:]])
        token = None
