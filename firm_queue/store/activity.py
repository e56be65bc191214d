"""Running totals of the runs that have ended: for each minute and queue, and each job name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import add

import sqlalchemy as sa

from firm_core import keys
from firm_core.primitives import Fetch, Move, Take
from firm_core.quantities import from_moment
from firm_core.sql import constant, now, param
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction
from firm_queue.model.overview import Activity
from firm_queue.schema import activity

MINUTE = 60 * 10**6
#: How long the row of a minute is kept, and that of a job name which no longer runs.
KEPT, _NAMES_KEPT = 25 * 60 * MINUTE, 30 * 1440 * MINUTE

_row = activity.c
_FIGURES = list(_row["runs", "finished", "failed", "retried", "waited", "took"])
_NOTHING = (0,) * len(_FIGURES)

_LOCK = Fetch(activity, _FIGURES, locking=True)
_EXPIRED = Take(
    activity, "firm_queue_activity_by_expiry", _row.expires_at < now(), [_row.expires_at]
)
_FORGET = Move(_EXPIRED, None)
_BY_NAME = Statement(sa.select(_row.queue, _row.name, *_FIGURES).where(_row.minute == constant(0)))
_sums = sa.select(_row.minute, *map(sa.func.sum, _FIGURES)).group_by(_row.minute)
_recent = _sums.where(_row.minute >= param("since"))
_BY_MINUTE = Statement(_recent)
_BY_MINUTE_OF_QUEUE = Statement(_recent.where(_row.queue == param("queue", _row.queue)))


def count(tx: Transaction, moment: int, figures: Mapping[tuple[str, str], Sequence[int]]) -> None:
    """`figures` go by queue and job name, with the times in milliseconds."""
    added: dict[Row, Sequence[int]] = defaultdict(lambda: _NOTHING)
    for (queue, name), some in figures.items():
        for place in (
            (moment // MINUTE * MINUTE, queue, "", moment // MINUTE * MINUTE + KEPT),
            (0, queue, name, moment // KEPT * KEPT + _NAMES_KEPT),
        ):
            added[place] = list(map(add, added[place], some, strict=True))
    places = {keys.hashed(*map(str, place[:3])): place for place in added}
    tx.insert_or_lock(activity, [(key, *places[key], *_NOTHING) for key in sorted(places)])
    rows = [
        (key, *places[key], *map(add, before, added[places[key]], strict=True))
        for key, *before in tx.fetch(_LOCK, sorted(places))
    ]
    tx.upsert_many(activity, rows)
    tx.move(_FORGET, {"limit": 2 * len(rows)})


def by_name(tx: Transaction) -> list[Activity]:
    return [_shown(None, *row) for row in sorted(tx.rows(_BY_NAME))]


def over_time(tx: Transaction, span: int, step: int, queue: str | None) -> list[Activity]:
    """Oldest first, with the stretches in which nothing ran. The last is not over yet."""
    last = tx.now() // step * step
    starts = range(last - (max(span // step, 1) - 1) * step, last + 1, step)
    found: dict[int, Sequence[int]] = dict.fromkeys(starts, _NOTHING)
    statement = _BY_MINUTE if queue is None else _BY_MINUTE_OF_QUEUE
    for minute, *some in tx.rows(statement, {"since": starts[0], "queue": queue}):
        if (start := minute // step * step) in found:
            found[start] = list(map(add, found[start], map(int, some), strict=True))
    return [_shown(start, queue, None, *some) for start, some in found.items()]


def _shown(start: int | None, queue: str | None, name: str | None, *figures: int) -> Activity:
    runs, finished, failed, retried, waited, took = figures
    at = None if start is None else from_moment(start)
    return Activity(at, queue, name, runs, finished, failed, retried, waited / 1000, took / 1000)
