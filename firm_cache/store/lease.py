"""The lease that says who computes a key's next value. It holds no lock and no transaction."""

from collections.abc import Mapping

import sqlalchemy as sa

from firm_cache.model import entry
from firm_cache.model.entry import Sighting
from firm_cache.model.space import Address, Space
from firm_cache.schema import entries
from firm_cache.store import write
from firm_core.quantities import microseconds
from firm_core.sql import constant, now, one_of, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction

#: Seconds after its last renewal at which a lease is free, and its holder presumed dead.
LENGTH = 5
#: In place of a token, for a key whose value could not be stored.
OPEN = "open"

_row = entries.c
NOT_LEASED = _row.lease.is_(None) | (_row.leased_until <= now())
_BY_HASH = _row.key_hash == param("seen_hash")
_AS_SEEN = _BY_HASH & (_row.version == param("seen_version", _row.version))
_TOKEN = param("token", _row.lease)
_UNTIL = now() + constant(microseconds(LENGTH))

_TAKE = Statement(
    sa.update(entries).where(_AS_SEEN, NOT_LEASED).values(lease=_TOKEN, leased_until=_UNTIL)
)
_MAKE_WAY = Statement(sa.delete(entries).where(_AS_SEEN))
_HELD = sa.update(entries).where(_BY_HASH, _row.lease == _TOKEN)
_RENEW = Statement(_HELD.values(leased_until=_UNTIL))
_LOCK = Statement(
    sa.select(_row.key_hash)
    .where(one_of(_row.key_hash, "hashes"))
    .with_for_update(skip_locked=True)
)
_OPEN = Statement(_HELD.values(lease=constant(OPEN), leased_until=_UNTIL))
_RELEASE = Statement(_HELD.values(lease=sa.null(), leased_until=constant(0)))


def try_to_take(
    tx: Transaction, space: Space, address: Address, seen: Sighting, token: str
) -> None:
    """The next look tells who has it, which also settles a reply that was lost."""
    params = {"seen_hash": address[0], "seen_version": seen.version, "token": token}
    if not seen.is_vacant:
        tx.run(_TAKE, params)
        return
    if seen.version is not None:  # another key with the same hash
        tx.run(_MAKE_WAY, params)
    write.reserve(tx, entry.empty(space, address, token, microseconds(LENGTH)))


def renew(tx: Transaction, tokens: Mapping[int, str]) -> None:
    """By their keys' hashes. A row that is locked must not hold up the others."""
    for (key_hash,) in tx.rows(_LOCK, {"hashes": list(tokens)}):
        tx.run(_RENEW, {"seen_hash": key_hash, "token": tokens[key_hash]})


def release(tx: Transaction, key_hash: int, token: str) -> None:
    tx.run(_RELEASE, {"seen_hash": key_hash, "token": token})


def open_to_all(tx: Transaction, key_hash: int, token: str) -> None:
    """For a while, let every caller compute at once: a turn each would only make them queue."""
    tx.run(_OPEN, {"seen_hash": key_hash, "token": token})
