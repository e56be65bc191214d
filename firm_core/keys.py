"""Primary keys that the client makes.

A row whose key is known before it is written can be written again after a lost commit without
becoming two, and a bulk insert needs nothing back from the database.
"""

import os
import re
import struct
import threading
import time
from hashlib import blake2b

LENGTH = 24

_RANDOM_BITS = 52
_SHAPE = re.compile(f"[0-9a-f]{{{LENGTH}}}")
_EMPTY_HASHER = blake2b(digest_size=8)
_as_integer = struct.Struct(">q").unpack


class _Source:
    """Milliseconds since the epoch, then random bits: new keys land at the end of an index."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._next = 0

    def reserve(self, count: int) -> range:
        # The top random bit stays clear, as room to count upwards in.
        fresh = (time.time_ns() // 1_000_000) << _RANDOM_BITS | int.from_bytes(os.urandom(7)) >> 5
        with self._lock:
            first = max(fresh, self._next)
            self._next = first + count
        return range(first, first + count)


_source = _Source()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_source.reset)

#: Reserves consecutive key numbers, above all that this process has had.
reserve = _source.reserve


def spell(number: int) -> str:
    return number.to_bytes(LENGTH // 2).hex()


def new_key() -> str:
    return spell(reserve(1).start)


def first_key_at(moment: int) -> str:
    """Keys that were made before this time, by their maker's clock, sort before the result."""
    return spell(max(moment // 1000, 0) << _RANDOM_BITS)


def moment_of(key: str) -> int:
    """When the key was made, to the millisecond, by its maker's clock."""
    return (int(key, 16) >> _RANDOM_BITS) * 1000


def is_key(text: str) -> bool:
    return _SHAPE.fullmatch(text) is not None


def hashed(*parts: str) -> str:
    """The key that these texts, and in practice no others, lead to. None may hold a NUL."""
    return blake2b("\0".join(parts).encode(), digest_size=LENGTH // 2).hexdigest()


def digest(data: bytes) -> int:
    """A signed 64-bit key for `data`, which other data may have too."""
    hasher = _EMPTY_HASHER.copy()  # half the time of a new one
    hasher.update(data)
    number: int = _as_integer(hasher.digest())[0]
    return number
