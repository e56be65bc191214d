"""Read messages in order, leaving out the large payloads until somebody is seen to want them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import sqlalchemy as sa

from firm_channel.model.message import Glimpse, Stored
from firm_channel.model.names import Interest, hash_of
from firm_channel.schema import messages
from firm_channel.store.order import SEQUENCER
from firm_core.codec import decode
from firm_core.primitives import Expression, Fetch, Scan
from firm_core.quantities import from_moment
from firm_core.sql import constant, one_of, param
from firm_core.statements import Params
from firm_core.text import unescaped
from firm_core.transactions import Transaction

#: The most positions that one statement looks through, where no index leads to the wanted ones.
_WINDOW = 10_000
_SMALL = 1024

_row = messages.c


class Sieve(NamedTuple):
    """What the database leaves out. It may let more through: names are checked afterwards."""

    scan: Scan
    params: Params
    window: int = _WINDOW


class Page(NamedTuple):
    """The wanted messages up to `through`. It has a gap if `trimmed` is past where it starts."""

    messages: list[Stored]
    through: int
    trimmed: int


def _scan(index: str, *conditions: Expression, order: Expression = _row.position) -> Scan:
    small = sa.case((_row.size <= constant(_SMALL), _row.payload))
    columns = [_row.position, _row.channel, _row.size, _row.created_at, small, _row.id]
    within = (_row.position > param("after")) & (_row.position <= param("through"))
    return Scan(messages, f"{messages.name}_{index}", columns, sa.and_(within, *conditions), order)


_start = sa.func.substr(_row.channel, constant(1), sa.bindparam("length", type_=sa.Integer()))
_BY_HASH = _scan("by_channel", _row.channel_hash == param("hash"))
_BY_HASHES = _scan("in_order", one_of(_row.channel_hash, "hashes"))
_HAS_PREFIX = _start == param("prefix", _row.channel)
_BY_PREFIX = _scan("in_order", _HAS_PREFIX)
_NEWEST = _scan("in_order", _HAS_PREFIX, order=_row.position.desc())
_EVERYTHING = Sieve(_scan("in_order"), {})
_PAYLOADS = Fetch(messages, [_row.payload])


def by_hashes(hashes: Collection[int] | None) -> Sieve:
    if hashes is None:
        return _EVERYTHING
    if len(hashes) == 1:
        return Sieve(_BY_HASH, {"hash": min(hashes)}, 2**60)
    return Sieve(_BY_HASHES, {"hashes": hashes})


def by_interest(interest: Interest) -> Sieve:
    if interest.prefix is None:
        return by_hashes([hash_of(name) for name in interest.names])
    if interest.names:
        return _EVERYTHING
    return Sieve(_BY_PREFIX, {"length": len(interest.prefix), "prefix": interest.prefix})


def newest(tx: Transaction, prefix: str, head: int, limit: int) -> list[Glimpse]:
    params = {"prefix": prefix, "length": len(prefix), "after": head - _WINDOW, "through": head}
    rows = sorted(tx.scan(_NEWEST, {**params, "limit": limit}), reverse=True)
    return [
        Glimpse(unescaped(name), at, from_moment(moment), size, bool(text), text and decode(text))
        for at, name, size, moment, text, _ in rows
        if name.startswith(prefix)
    ]


def between(
    tx: Transaction, interest: Interest, positions: tuple[int, int], limit: int
) -> list[Stored]:
    (after, through), sieve, found = positions, by_interest(interest), list[Stored]()
    while after < through and len(found) < limit:
        some = page(tx, sieve, interest.covers, (after, through), (limit - len(found), 2**62))
        found, after = found + some.messages, some.through
    return found


def page(
    tx: Transaction,
    sieve: Sieve,
    is_wanted: Callable[[str], object],
    positions: tuple[int, int],
    room: tuple[int, int],
) -> Page:
    """The next messages after one position and up to another, with `room` in messages and bytes."""
    (after, through), (limit, bytes_left) = positions, room
    through = min(through, after + sieve.window)
    params = {**sieve.params, "after": after, "through": through, "limit": limit}
    rows = sorted(tx.scan(sieve.scan, params))
    if len(rows) == limit:
        through = rows[-1][0]
    wanted, large = [], []
    for row in rows:
        position, name, size, _, payload, key = row
        if is_wanted(name):
            wanted.append(row)
            if payload is None:
                large.append(key)
            if (bytes_left := bytes_left - size) <= 0:
                through = position
                break
    payloads = {row[0]: row[1] for row in tx.fetch(_PAYLOADS, large)}
    stored = [
        Stored(position, name, size, created_at, text)
        for position, name, size, created_at, payload, key in wanted
        if (text := payload or payloads.get(key))
    ]
    # Last, so that it tells of any trim that has come between.
    return Page(stored, through, SEQUENCER.trimmed(tx))
