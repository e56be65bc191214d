"""Read messages in order: first their headers, then the payloads that somebody wants."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import sqlalchemy as sa

from firm_channel.model.message import Header, Stored
from firm_channel.model.names import Interest, hash_of
from firm_channel.schema import messages
from firm_channel.store.order import SEQUENCER
from firm_core.primitives import Expression, Fetch
from firm_core.sql import constant, one_of, param
from firm_core.statements import Params, Statement
from firm_core.transactions import Transaction

#: The most positions that one statement looks through, where no index leads to the wanted ones.
_WINDOW = 10_000

_row = messages.c


class Sieve(NamedTuple):
    """What the database leaves out. It may let more through: names are checked afterwards."""

    statement: Statement
    params: Params
    window: int = _WINDOW


class Page(NamedTuple):
    """The wanted messages up to `through`. It has a gap if `trimmed` is past where it starts."""

    messages: list[Stored]
    through: int
    trimmed: int


def _headers(*conditions: Expression) -> Statement:
    return Statement(
        sa.select(*(_row[name] for name in Header._fields))
        .where(_row.position > param("after"), _row.position <= param("through"), *conditions)
        .order_by(_row.position)
        .limit(sa.bindparam("limit", type_=sa.Integer()))
    )


_start = sa.func.substr(_row.channel, constant(1), sa.bindparam("length", type_=sa.Integer()))
_BY_HASH = _headers(_row.channel_hash == param("hash"))
_BY_HASHES = _headers(one_of(_row.channel_hash, "hashes"))
_BY_PREFIX = _headers(_start == param("prefix", _row.channel))
_EVERYTHING = Sieve(_headers(), {})
_BODIES = Fetch(messages, [_row.created_at, _row.payload])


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
    headers = list(map(Header._make, tx.rows(sieve.statement, params)))
    if len(headers) == limit:
        through = headers[-1].position
    wanted = []
    for header in headers:
        if is_wanted(header.channel):
            wanted.append(header)
            if (bytes_left := bytes_left - header.size) <= 0:
                through = header.position
                break
    found = tx.fetch(_BODIES, [header.id for header in wanted]) if wanted else []
    bodies = {row[0]: row[1:] for row in found}
    stored = [Stored(p, name, size, *bodies[key]) for p, key, name, size in wanted if key in bodies]
    # Last, so that it tells of any trim that has come between.
    return Page(stored, through, SEQUENCER.horizon(tx).trimmed)
