"""Gives rows their positions after they commit, so that a reader who follows them misses none.

Ids are handed out at insert and become visible at commit, in any order. Positions are handed out by
one short transaction at a time, to rows that have committed, so they appear in order and without
gaps. Writers take no part in it, and wait for nobody. SQLite has one writer at a time, so there a
row's position is simply its id.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from firm_core.database import Database
from firm_core.primitives import Number
from firm_core.sql import constant, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

BATCH = 2000


class Horizon(NamedTuple):
    """The table has the positions after `trimmed`, up to `head`."""

    trimmed: int
    head: int
    #: The last id among the committed rows that have no position yet.
    waiting: int | None


class Sequencer:
    def __init__(self, table: sa.Table, marks: sa.Table) -> None:
        """`table` has a rising `id`, a `POSITION` and an index on `(position, id)`.

        `marks` has one row, which is the lock, and whose `trimmed` is the last position deleted.
        """
        position, key = table.c.position, table.c.id
        waiting = sa.select(key).where(position.is_(None))
        head = sa.select(position).where(position > constant(0)).order_by(position.desc())
        last = waiting.order_by(position.desc(), key.desc())
        firsts = (one.limit(constant(1)).scalar_subquery() for one in (head, last))
        self._horizon = Statement(
            sa.select(marks.c.trimmed, *firsts).where(marks.c.id == constant(1))
        )
        self._trimmed = Statement(sa.select(marks.c.trimmed).where(marks.c.id == constant(1)))
        self._lock = Statement(
            sa.select(marks.c.id).where(marks.c.id == constant(1)).with_for_update()
        )
        self._waiting = Statement(waiting.order_by(position, key).limit(constant(BATCH)))
        self._number = Number(table, position)
        self._mark = Statement(
            sa.update(marks)
            .where(marks.c.id == constant(1), marks.c.trimmed < param("through"))
            .values(trimmed=param("through"))
        )

    def horizon(self, tx: Transaction) -> Horizon:
        ((trimmed, head, waiting),) = tx.rows(self._horizon)
        return Horizon(trimmed, max(trimmed, head or 0), waiting)

    def trimmed(self, tx: Transaction) -> int:
        return int(tx.value(self._trimmed))

    def lock(self, tx: Transaction) -> None:
        """Until `tx` ends, nobody else gives positions or moves the mark."""
        tx.rows(self._lock)

    def advance(self, database: Database, within: float, goes_on: Callable[[], bool]) -> Horizon:
        """Give positions to the rows that committed before this call, a batch at a time."""
        for horizon in self.steps(database, within):
            if horizon.waiting is None or not goes_on():
                break
        return horizon

    def steps(self, database: Database, within: float) -> Iterator[Horizon]:
        """`advance`, giving the horizon after each batch, and at least once."""
        horizon = database.read(self.horizon, within=within)
        if horizon.waiting is None:
            yield horizon
        while (last := horizon.waiting) is not None:
            yield (horizon := database.write(partial(self._number_some, last=last), within=within))

    def mark_trimmed(self, tx: Transaction, through: int) -> None:
        """Call it in the transaction that deletes those rows. It takes the lock."""
        tx.run(self._mark, {"through": through})

    def _number_some(self, tx: Transaction, last: int) -> Horizon:
        self.lock(tx)
        trimmed, head, _ = self.horizon(tx)
        ids = [key for (key,) in tx.rows(self._waiting)]
        if ids:
            tx.number(self._number, ids, after=head)
        return Horizon(
            trimmed, head + len(ids), last if len(ids) == BATCH and ids[-1] < last else None
        )
