"""Store and delete entries."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from firm_cache.model import entry
from firm_cache.model.entry import Entry, Sighting, Stamp
from firm_cache.model.space import Address, Space
from firm_cache.model.terms import Terms
from firm_cache.schema import entries
from firm_cache.store import read, tags
from firm_core.primitives import InsertIfAbsent, Keyed, Move, Upsert
from firm_core.sql import now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

_TIMES = ("written_at", "expires_at", "kept_until", "leased_until")
_GIVEN = {name: param(name, entries.c[name]) for name in Entry._fields}
#: For an entry whose times count from now, which saves asking for the time first.
_FROM_NOW = _GIVEN | {name: now() + _GIVEN[name] for name in _TIMES}

_PUT = Upsert(entries, _FROM_NOW)
_RESERVE = InsertIfAbsent(entries, _FROM_NOW)
_REPLACE = Statement(
    sa.update(entries)
    .where(entries.c.key_hash == param("seen_hash"))
    .where(entries.c.version == param("seen_version", entries.c.version))
    .values({name: value for name, value in _GIVEN.items() if name != "key_hash"})
)
_DELETE = Move(Keyed(entries), None)
_NO_TIME = Stamp(0)


def put(tx: Transaction, space: Space, values: Mapping[Address, bytes], terms: Terms) -> None:
    if len(values) == 1 and not terms.tags and terms.expires_at is None:
        ((address, value),) = values.items()
        tx.upsert(_PUT, entry.filled(space, address, value, terms, _NO_TIME, 0)._asdict())
        return
    stamp = tags.stamp(tx, space, terms.tags)
    _put_all(tx, [entry.filled(space, *pair, terms, stamp, stamp.at) for pair in values.items()])


def replace(tx: Transaction, version: str | None, new: Entry) -> None:
    """Write `new` if its row still has `version`: no other write or delete has come between."""
    tx.run(_REPLACE, {**new._asdict(), "seen_hash": new.key_hash, "seen_version": version})


def renew(
    tx: Transaction, space: Space, address: Address, seen: Sighting, value: bytes, terms: Terms
) -> None:
    """Write over a locked entry, which keeps its tags."""
    replace(tx, seen.version, entry.filled(space, address, value, terms, seen.stamp, seen.stamp.at))


def reserve(tx: Transaction, empty: Entry) -> None:
    tx.insert_if_absent(_RESERVE, empty._asdict())


def lock(tx: Transaction, space: Space, address: Address, *, creates: bool) -> Sighting:
    """Keep every other write from this key: if it `creates`, even if it has no row yet."""
    while (seen := read.look(tx, space, address, lock=True)).version is None and creates:
        reserve(tx, entry.empty(space, address))
    return seen


def delete(tx: Transaction, space: Space, addresses: Collection[Address]) -> int:
    """Returns how many of the keys had a value."""
    hashes, live = read.lock_many(tx, space, addresses)
    delete_rows(tx, hashes)
    return live


def delete_rows(tx: Transaction, hashes: Collection[int]) -> None:
    if hashes:
        tx.transfer(_DELETE, {"keys": sorted(hashes)})


def blank(tx: Transaction, space: Space, addresses: Collection[Address]) -> int:
    """`delete` for a caller's transaction, whose changes a `fetch` cannot see until it commits.

    Each key is left an empty row, even if it had none. Its lock keeps a `fetch` from storing a
    value that was computed from the data as it was before.
    """
    live = read.count_live(tx, space, addresses)
    moment = tx.now()
    empties = (entry.empty(space, address) for address in addresses)
    _put_all(tx, [one._replace(written_at=moment, kept_until=moment) for one in empties])
    return live


def _put_all(tx: Transaction, new: list[Entry]) -> None:
    # One row for each hash, in one order, against deadlocks.
    tx.upsert_many(entries, sorted({one.key_hash: one for one in new}.values()))
