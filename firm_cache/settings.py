"""Every tuning setting of the cache."""

from dataclasses import dataclass
from typing import ClassVar

from firm_core.quantities import count, interval, size, switch
from firm_core.settings import optional, secrets, setting


@dataclass(frozen=True)
class Settings:
    prefix: ClassVar[str] = "FIRM_CACHE_"

    max_age: float | None = setting(
        14 * 86400, optional(interval), "How long an entry lasts after its last write."
    )
    max_size: int | None = setting(
        256 * 2**20, optional(size), "Most bytes of a namespace in one database, such as 2GB."
    )
    max_entries: int | None = setting(
        None, optional(count), "Most entries of a namespace in one database."
    )
    evict: bool = setting(True, switch, "Evict in the background of a process that writes.")
    evict_interval: float = setting(5, interval, "How often `firm cache start` evicts.")
    compress_from: int | None = setting(
        2048, optional(size), "Compress values of at least this many bytes."
    )
    # Not optional(): a secret that is None by mistake must not turn encryption off.
    encryption_keys: tuple[bytes, ...] = setting(
        (), secrets(32), "Secrets that encrypt values: the first writes, and all read.", secret=True
    )
    local_size: int | None = setting(
        None, optional(size), "Bytes of recent reads to keep in this process."
    )
    local_ttl: float = setting(1, interval, "How long this process may reuse what it has read.")
    fetch_timeout: float = setting(
        30, interval, "How long `fetch` waits for another caller before it computes too."
    )
    read_timeout: float = setting(1, interval, "How long a read waits before it is a miss.")
    timeout: float = setting(5, interval, "How long a write waits before it raises.")
    pool_size: int = setting(8, count, "Most connections of a process to one database.")
