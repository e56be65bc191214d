"""What `verify` and `stats` ask of the table as a whole. Each answer comes from one instant."""

import sqlalchemy as sa

from firm_audit.model.stats import Stats
from firm_audit.schema import events, marks, seals
from firm_core.quantities import from_moment
from firm_core.sql import constant, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

_row, _last = events.c, seals.c.last_position
_counted = sa.select(sa.func.count()).select_from(events)
_UNSEALED = Statement(
    sa.select(
        _counted.where(_row.position.is_(None)).scalar_subquery()
        + _counted.where(_row.position > param("sealed")).scalar_subquery()
    )
)
_BEHIND = Statement(
    sa.select(
        marks.c.trimmed,
        *(sa.select(sa.func.min(one)).scalar_subquery() for one in (_row.position, _last)),
    ).where(marks.c.id == constant(1))
)
_LAST_SEAL = Statement(
    sa.select(_last, seals.c.sealed_at, seals.c.signature).order_by(_last.desc()).limit(constant(1))
)
_REPEATED = Statement(
    sa.select(_row.uid).group_by(_row.uid).having(sa.func.count() > constant(1)).limit(constant(1))
)
_COPY = Statement(
    sa.select(_row.id, _row.position).where(_row.uid == param("uid", _row.uid)).order_by(_row.id)
)


def unsealed(tx: Transaction, sealed: int) -> int:
    return int(tx.value(_UNSEALED, {"sealed": sealed}))


def stats(tx: Transaction) -> Stats:
    sealed, moment, signature = next(iter(tx.rows(_LAST_SEAL)), (0, None, None))
    waiting, pruned = unsealed(tx, sealed), mark(tx)[0] or 0
    sealed_at = None if moment is None else from_moment(moment)
    return Stats(sealed - pruned + waiting, waiting, sealed, pruned, sealed_at, bool(signature))


def mark(tx: Transaction) -> tuple[int | None, int | None]:
    """The last position that is pruned, and that of any event or seal which lies behind it."""
    trimmed, *lowest = next(iter(tx.rows(_BEHIND)), (None,))
    if type(trimmed) is not int:
        return None, None
    return trimmed, next((one for one in lowest if one is not None and one <= trimmed), None)


def a_copy(tx: Transaction) -> tuple[int, int | None] | None:
    """The id and position of a second event with one uid. The index against that can be dropped."""
    uid = tx.value(_REPEATED)
    copies = [] if uid is None else tx.rows(_COPY, {"uid": uid})
    return (copies[1][0], copies[1][1]) if len(copies) > 1 else None
