"""Read events, by time or by position. Large data is left out, for `in_full` to fetch."""

import functools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from firm_audit.model.event import Row
from firm_audit.model.query import FAR, Place, Query
from firm_audit.schema import events
from firm_core.primitives import Expression, Fetch, Scan
from firm_core.sql import constant, param, unless_binary
from firm_core.statements import Params, Statement
from firm_core.transactions import Transaction

_SMALL = 2048
_LARGE = ("data", "context")

#: The index for a column that is filtered on. The first leads to the fewest events.
_INDEXES = {
    "uid": "by_uid",
    "correlation_id": "by_correlation",
    "subject_id": "by_subject",
    "actor_id": "by_actor",
    "action": "by_action",
}

_row = events.c
_length = sa.func.length
_size = sa.func.coalesce(_length(_row.data), constant(0)) + sa.func.coalesce(
    _length(_row.context), constant(0)
)
_WHOLE = [one if one.name in ("id", "position") else unless_binary(one) for one in _row]
_LIGHT = [
    sa.case((_length(column) <= constant(_SMALL), whole)) if column.name in _LARGE else whole
    for column, whole in zip(_row, _WHOLE, strict=True)
] + [_size]
_IN_FULL = Fetch(events, [*_WHOLE[1:], _size])
_to_row: Any = functools.partial(tuple.__new__, Row)
place = attrgetter(*Place._fields)


def _scan(index: str, conditions: Sequence[Expression], *order: Expression) -> Scan:
    return Scan(events, f"{events.name}_{index}", _LIGHT, sa.and_(*conditions), order)


def _conditions(columns: frozenset[str], has_prefix: bool) -> list[Expression]:
    found = [_row[name] == param(name, _row[name]) for name in sorted(columns)]
    found += [_row.created_at >= param("since"), _row.created_at < param("until")]
    if has_prefix:  # with the length, because MySQL would ignore a space at its end
        length = sa.bindparam("length", type_=sa.Integer())
        start = sa.func.substr(_row.action, constant(1), length)
        found += [start == param("prefix", _row.action), sa.func.length(_row.action) >= length]
    return found


def _shape(query: Query) -> tuple[frozenset[str], bool]:
    return frozenset(query.equal), query.prefix is not None


def _params(query: Query) -> Params:
    prefix = {"prefix": query.prefix, "length": len(query.prefix or "")}
    return {**query.equal, **prefix, "since": query.since, "until": query.until}


@functools.cache
def _by_time(columns: frozenset[str], has_prefix: bool, newest_first: bool) -> Scan:
    time, key = _row.created_at, _row.id
    index = next((index for name, index in _INDEXES.items() if name in columns), "by_time")
    past = key < param("id") if newest_first else key > param("id")
    conditions = [*_conditions(columns, has_prefix), (time != param("at")) | past]
    if index == "by_time":
        conditions.append(key > constant(0))
    order = [_row.uid] if index == "by_uid" else [time, key]
    return _scan(index, conditions, *(one.desc() if newest_first else one for one in order))


def by_time(
    tx: Transaction, query: Query, past: Place | None, limit: int, *, newest_first: bool
) -> list[Row]:
    """The next events in the order of history, beyond the place `past`."""
    params = {**_params(query), "at": FAR, "id": 0, "limit": limit}
    if past:
        params |= {"at": past.created_at, "id": past.id}
        if newest_first:
            params["until"] = min(query.until, past.created_at + 1)
        else:
            params["since"] = max(query.since, past.created_at)
    rows = map(_to_row, tx.scan(_by_time(*_shape(query), newest_first), params))
    return sorted(rows, key=place, reverse=newest_first)


@functools.cache
def _by_position(shape: tuple[frozenset[str], bool] | None) -> Scan:
    within = [_row.position > param("after"), _row.position <= param("through")]
    filters = _conditions(*shape) if shape else []
    return _scan("in_order", [*within, *filters], _row.position, _row.id)


def by_position(
    tx: Transaction, after: int, through: int, limit: int, query: Query | None = None
) -> list[Row]:
    params = {**(_params(query) if query else {}), "after": after, "through": through}
    rows = tx.scan(_by_position(query and _shape(query)), {**params, "limit": limit})
    return sorted(map(_to_row, rows), key=attrgetter("position", "id"))


_WAITING = _scan(
    "in_order",
    [_row.position.is_(None), _row.id > param("after"), _row.id <= param("through")],
    _row.position,
    _row.id,
)


def waiting(tx: Transaction, after: int, through: int, limit: int) -> list[Row]:
    """Events that have no position yet, by their ids."""
    rows = tx.scan(_WAITING, {"after": after, "through": through, "limit": limit})
    return sorted(map(_to_row, rows), key=attrgetter("id"))


def in_full(tx: Transaction, ids: Sequence[int]) -> dict[int, Row]:
    """Whole rows again, since an erasure may have come between."""
    return {row[0]: _to_row(row) for row in tx.fetch(_IN_FULL, ids)}


_NEXT_ACTION = Scan(
    events,
    f"{events.name}_by_action",
    [_row.action],
    _row.action > param("after", _row.action),
    _row.action,
)


def actions_with(tx: Transaction, prefix: str, most: int) -> list[str]:
    """The first actions that start so, at one step through the index for each."""
    found: list[str] = []
    after = prefix[:-1] + chr(ord(prefix[-1]) - 1) + "\x7f"
    while len(found) < most and (rows := tx.scan(_NEXT_ACTION, {"after": after, "limit": 1})):
        if (after := rows[0][0]).startswith(prefix):
            found.append(after)
        elif after > prefix:
            break
    return found


@functools.cache
def _count(columns: frozenset[str], has_prefix: bool) -> Statement:
    conditions = [*_conditions(columns, has_prefix), _row.id > constant(0)]
    return Statement(sa.select(sa.func.count()).select_from(events).where(*conditions))


def count(tx: Transaction, query: Query) -> int:
    return int(tx.value(_count(*_shape(query)), _params(query)))
