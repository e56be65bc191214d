"""Find entries by their hash, and keep those that are the right key's and may be served."""

import functools
from collections.abc import Collection

import sqlalchemy as sa

from firm_cache.model.entry import Hit, Sighting, Stamp
from firm_cache.model.space import Address, Space
from firm_cache.schema import entries
from firm_cache.store import tags
from firm_core.primitives import Expression, Fetch
from firm_core.sql import constant, least, now, param
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction

#: What `value_alone` gives in place of a value that takes more checking.
ASK_IN_FULL = b""
#: A bulk read first leaves out values above this size, so that its memory and time are bounded.
_SMALL = 16 * 2**10

_row = entries.c


def _end(expires_at: Expression, max_age: Expression) -> Expression:
    return least(expires_at, _row.written_at + max_age)


def _columns(value: Expression, expires_at: Expression = _row.expires_at) -> list[Expression]:
    """Every read begins with these."""
    left = _end(expires_at, param("max_age")) - now()
    return [_row.full_key, value, left, _row.tags, _row.written_at]


_BY_HASH = _row.key_hash == param("key_hash")
_ONE = Statement(sa.select(*_columns(_row.value)).where(_BY_HASH))
_MANY = Fetch(entries, _columns(_row.value))
_SMALL_ONES = Fetch(
    entries, [*_columns(sa.case((_row.size <= constant(_SMALL), _row.value))), _row.size]
)
_WITHOUT_VALUES = Fetch(entries, _columns(sa.func.nullif(_row.size, constant(0))))
_LOCK_WITHOUT_VALUES = Fetch(entries, _WITHOUT_VALUES.columns, locking=True)
_IN_FULL = [
    *_columns(_row.value, _row.expires_at + param("stale")),
    *(_row.version, _row.expires_at, sa.case((_row.leased_until > now(), _row.lease)), now()),
]
_LOOK = Statement(sa.select(*_IN_FULL).where(_BY_HASH))
_LOCK = Statement(sa.select(*_IN_FULL).where(_BY_HASH).with_for_update())


@functools.cache
def value_alone(max_age: int) -> Statement:
    """For `Database.look_up`, by an address."""
    value = sa.case((_row.tags.is_(None), _row.value), else_=constant(""))
    is_live = _end(_row.expires_at, constant(max_age)) > now()
    is_ours = _row.full_key == param("full_key", _row.full_key)
    return Statement(sa.select(value.label("value")).where(_BY_HASH, is_ours, is_live))


def one(tx: Transaction, space: Space, address: Address) -> dict[Address, Hit]:
    rows = tx.rows(_ONE, {"key_hash": address[0], "max_age": space.max_age})
    return _hits(tx, space, {address: rows[0]}) if rows else {}


def many(tx: Transaction, space: Space, addresses: Collection[Address]) -> dict[Address, Hit]:
    return _hits(tx, space, _rows(tx, _MANY, space, addresses))


def small_ones(
    tx: Transaction, space: Space, addresses: Collection[Address]
) -> tuple[dict[Address, Hit], dict[Address, int]]:
    """The hits that are small, and the sizes of the entries that are left for `many`."""
    rows = _rows(tx, _SMALL_ONES, space, addresses)
    return _hits(tx, space, rows), {at: row[-1] for at, row in rows.items() if row[-1] > _SMALL}


def count_live(tx: Transaction, space: Space, addresses: Collection[Address]) -> int:
    return len(_hits(tx, space, _rows(tx, _WITHOUT_VALUES, space, addresses)))


def lock_many(
    tx: Transaction, space: Space, addresses: Collection[Address]
) -> tuple[list[int], int]:
    """Lock these keys' rows. Returns their hashes, and how many of them could be served."""
    rows = _rows(tx, _LOCK_WITHOUT_VALUES, space, addresses)
    hashes = [key_hash for (key_hash, full_key), row in rows.items() if bytes(row[0]) == full_key]
    return hashes, len(_hits(tx, space, rows))


def look(
    tx: Transaction, space: Space, address: Address, *, stale: int = 0, lock: bool = False
) -> Sighting:
    params = {"key_hash": address[0], "max_age": space.max_age, "stale": stale}
    for row in tx.rows(_LOCK if lock else _LOOK, params):
        full_key, _, _, stamped, _, version, expires_at, lease, moment = row
        if bytes(full_key) != address[1]:
            return Sighting(Stamp(moment), version)
        hit = _hits(tx, space, {address: row}).get(address)
        return Sighting(Stamp(moment, stamped), version, False, hit, expires_at, lease)
    return Sighting()


def _rows(
    tx: Transaction, fetch: Fetch, space: Space, addresses: Collection[Address]
) -> dict[Address, Row]:
    hashes = sorted({key_hash for key_hash, _ in addresses})  # one order, against deadlocks
    found = {row[0]: row[1:] for row in tx.fetch(fetch, hashes, {"max_age": space.max_age})}
    return {address: found[address[0]] for address in addresses if address[0] in found}


def _hits(tx: Transaction, space: Space, rows: dict[Address, Row]) -> dict[Address, Hit]:
    hits, stamps = {}, {}
    for address, row in rows.items():
        full_key, value, left, stamped, written_at = row[:5]
        if left > 0 and value is not None and bytes(full_key) == address[1]:
            hits[address] = (value, left, stamped is not None)
            if stamped is not None:
                stamps[address] = Stamp(written_at, stamped)
    if stamps:
        current = tags.are_current(tx, space, list(stamps.values()))
        for address, is_current in zip(stamps, current, strict=True):
            if not is_current:
                del hits[address]
    return hits
