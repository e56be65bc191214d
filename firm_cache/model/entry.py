"""A row of the entries table, as it is written and as it is seen."""

from typing import NamedTuple

from firm_cache.model import sampling
from firm_cache.model.space import Address, Space
from firm_cache.model.terms import Terms
from firm_core import keys

#: Added to each entry's size, so that a cache of tiny values keeps to its limit too.
OVERHEAD = 80

#: A stored value, the microseconds for which it may be served, and whether it has tags.
Hit = tuple[bytes, int, bool]


class Stamp(NamedTuple):
    """When a value's tags were looked at, and their state then, if it has any."""

    at: int
    tags: str | None = None


class Entry(NamedTuple):
    key_hash: int
    namespace: str
    #: New at each write. It also orders the writes of one instant.
    version: str
    #: Never later than its stamp: `store.tags.prune` relies on that.
    written_at: int
    expires_at: int
    #: When any evictor may delete it, by the rules of the cache that wrote it.
    kept_until: int
    size: int
    priority: int
    #: Who is computing the next value, if `leased_until` has not passed.
    lease: str | None
    leased_until: int
    full_key: bytes
    tags: str | None
    value: bytes | None


class Sighting(NamedTuple):
    """What a key's row held at `stamp.at`. Without a row, or with another key's, it is vacant."""

    stamp: Stamp = Stamp(0)
    version: str | None = None
    is_vacant: bool = True
    #: None unless it may be served, fresh or stale.
    hit: Hit | None = None
    expires_at: int = 0
    lease: str | None = None

    @property
    def is_fresh(self) -> bool:
        return self.hit is not None and self.expires_at > self.stamp.at


def size_of(address: Address, value: bytes) -> int:
    return OVERHEAD + len(address[1]) + len(value)


def filled(
    space: Space, address: Address, value: bytes, terms: Terms, stamp: Stamp, now: int
) -> Entry:
    key_hash, full_key = address
    written_at = now if stamp.tags is None else stamp.at
    expires_at = now + terms.ttl if terms.expires_at is None else terms.expires_at
    kept_until = min(expires_at + terms.stale, written_at + space.max_age)
    size = size_of(address, value) + len(stamp.tags or "")
    priority = sampling.priority(key_hash, size)
    head = (key_hash, space.name, keys.new_key(), written_at, expires_at, kept_until)
    return Entry(*head, size, priority, None, 0, full_key, stamp.tags, value)


def empty(space: Space, address: Address, lease: str | None = None, length: int = 0) -> Entry:
    """A row without a value: something to lock or to lease. Its times count from now."""
    key_hash, full_key = address
    version = keys.new_key()
    return Entry(key_hash, space.name, version, 0, 0, 0, 0, 0, lease, length, full_key, None, None)
