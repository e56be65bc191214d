"""How long it is until the earliest time in an indexed column."""

from collections.abc import Callable

import sqlalchemy as sa

from firm_core.primitives import Expression
from firm_core.sql import constant, now
from firm_core.statements import Statement
from firm_core.transactions import Transaction


def countdown(column: Expression) -> Callable[[Transaction], float | None]:
    """A read of the seconds: below zero if that time has passed, and None if there is no row."""
    earliest = Statement(sa.select(column - now()).order_by(column).limit(constant(1)))

    def seconds_left(tx: Transaction) -> float | None:
        left = tx.value(earliest)
        return None if left is None else int(left) / 1_000_000

    return seconds_left
