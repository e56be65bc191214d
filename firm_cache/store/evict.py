"""Measure a namespace, and delete its oldest entries, a bounded batch at a time."""

from collections.abc import Sequence
from itertools import accumulate

import sqlalchemy as sa

from firm_cache.model.sampling import SAMPLE_SIZE, Drawn, Sample
from firm_cache.model.space import Space
from firm_cache.schema import entries
from firm_cache.store import write
from firm_cache.store.lease import NOT_LEASED
from firm_core.primitives import Expression, Move, Take
from firm_core.sql import constant, now, param
from firm_core.statements import Params, Row, Statement
from firm_core.transactions import Transaction

_BATCH = 1000
_BATCH_BYTES = 16 * 2**20

_row = entries.c
_OURS = _row.namespace == param("namespace", _row.namespace)


class Rule:
    """Which rows go, in the order of which index."""

    def __init__(self, index: str, where: Expression, order_by: Sequence[Expression]) -> None:
        first = sa.select(_row.key_hash, _row.size).where(where).order_by(*order_by)
        self._first = Statement(first.limit(constant(_BATCH)))
        take = Take(entries, f"firm_cache_entries_{index}", where, order_by)
        self._delete = Move(take, None, returning=[_row.size])

    def next_batch(self, tx: Transaction, params: Params) -> list[Row]:
        """A plain read, so that an evictor with nothing to do takes no lock."""
        rows = tx.rows(self._first, params)
        before = accumulate((size for _, size in rows), initial=0)
        return [row for row, size in zip(rows, before, strict=False) if size < _BATCH_BYTES]

    def delete(self, tx: Transaction, params: Params, limit: int) -> list[int]:
        """Passes over locked rows. Returns the sizes of those deleted: 0 for an empty one."""
        return [size for _, size in tx.move(self._delete, {**params, "limit": limit})]


_BY_AGE = [_row.written_at, _row.version]
_AT, _VERSION = param("written_at"), param("version", _row.version)
_UP_TO = (_row.written_at <= _AT) & ((_row.written_at < _AT) | (_row.version <= _VERSION))

#: In any namespace, so that one that is no longer used goes away too.
ENDED = Rule("by_end", (_row.kept_until <= now()) & NOT_LEASED, [_row.kept_until])
AGED = Rule("by_age", _OURS & (_row.written_at <= now() - param("max_age")) & NOT_LEASED, _BY_AGE)
OLDEST = Rule("by_age", _OURS & _UP_TO & NOT_LEASED, _BY_AGE)
_EVERYTHING = Rule("by_age", _OURS, _BY_AGE)

_SAMPLE = Statement(
    sa.select(*(_row[name] for name in Drawn._fields))
    .where(_OURS, _row.priority > constant(0))
    .order_by(_row.priority.desc())
    .limit(constant(SAMPLE_SIZE + 1))
)
_FIRST_WRITTEN = Statement(
    sa.select(_row.written_at)
    .where(_OURS, _row.size > constant(0))
    .order_by(*_BY_AGE)
    .limit(constant(1))
)


def sample(tx: Transaction, space: Space) -> Sample:
    return Sample(list(map(Drawn._make, tx.rows(_SAMPLE, {"namespace": space.name}))))


def first_written(tx: Transaction, space: Space) -> int | None:
    moment: int | None = tx.value(_FIRST_WRITTEN, {"namespace": space.name})
    return moment


def clear_some(tx: Transaction, space: Space) -> tuple[int, bool]:
    """Waits for locked rows, and takes leased ones. Returns a count, and whether to go on."""
    rows = _EVERYTHING.next_batch(tx, {"namespace": space.name})
    write.delete_rows(tx, [key_hash for key_hash, _ in rows])
    sizes = [size for _, size in rows if size]
    return len(sizes), len(rows) == _BATCH or sum(sizes) >= _BATCH_BYTES
