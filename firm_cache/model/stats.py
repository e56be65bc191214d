"""What `Cache.stats` returns."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Stats:
    namespace: str
    #: Stored entries and their bytes, with those that have expired but are not evicted yet.
    entries: int
    size: int
    #: Whether those two come from a sample, as they do above 4,000 entries in a database.
    is_estimate: bool
    #: When the entry that is next to be evicted was written.
    oldest: datetime | None
    #: Of this object's reads, since it was made.
    hits: int
    misses: int
