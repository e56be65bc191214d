"""How big a namespace is, and where to cut it, from a sample of a fixed size.

It is priority sampling: an entry's priority is its weight over a random fraction, and the sample is
the entries of the highest priority, which an index gives at once. An entry was drawn with the
chance of its weight over the highest priority that was left out, and stands for the inverse of
that many. So a few huge entries among a million tiny ones are not missed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

SAMPLE_SIZE = 4000

#: An entry's place in the order of eviction: when it was written, then its version.
Position = tuple[int, str]


def _weight(size: int) -> float:
    # Between a weight of 1, which is best for the count, and `size`, which is best for the bytes.
    return float(size**0.75) * 1024


def priority(key_hash: int, size: int) -> int:
    return int(_weight(size) * 2**32 / (key_hash % 2**32 + 1))


class Drawn(NamedTuple):
    priority: int
    size: int
    written_at: int
    version: str


class Cut(NamedTuple):
    """Evict the entries up to `position`. Unless it `is_last`, sample again and go on."""

    position: Position
    is_last: bool


class Sample:
    def __init__(self, drawn: Sequence[Drawn]) -> None:
        """`drawn` has the highest priorities, highest first: up to `SAMPLE_SIZE` and one more."""
        self.is_exact = len(drawn) <= SAMPLE_SIZE
        threshold = 0 if self.is_exact else drawn[SAMPLE_SIZE].priority
        self._shares = [(one, max(1, threshold / _weight(one.size))) for one in drawn[:SAMPLE_SIZE]]
        self.entries = sum(share for _, share in self._shares)
        self.size = sum(one.size * share for one, share in self._shares)

    def cut(self, max_size: int | None, max_entries: int | None) -> Cut | None:
        """Two evictors that cut at once name the same position, and do not evict twice as much."""
        most_size, most_entries = max_size or math.inf, max_entries or math.inf
        if self.size <= most_size and self.entries <= most_entries:
            return None
        # Few of the sample would be among a small remainder, so go there by halves.
        is_last = self.is_exact or (self.size <= 2 * most_size and self.entries <= 2 * most_entries)
        size = most_size if is_last else max(most_size, self.size / 2)
        entries = most_entries if is_last else max(most_entries, self.entries / 2)
        for one, share in sorted(self._shares, key=lambda pair: pair[0][2:], reverse=True):
            size -= one.size * share
            entries -= share
            if size < 0 or entries < 0:
                return Cut((one.written_at, one.version), is_last)
        return None
