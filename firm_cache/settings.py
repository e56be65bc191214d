"""Every tuning setting of the cache."""

from dataclasses import dataclass
from typing import Any, ClassVar

from firm_core.errors import ConfigurationError
from firm_core.quantities import count, interval, size, switch
from firm_core.settings import optional, setting

_SHORTEST_SECRET = 32


def _secrets(name: str, value: object) -> tuple[bytes, ...]:
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
    given = value if isinstance(value, list | tuple) else [value]
    secrets: list[Any] = [
        one.encode(errors="surrogatepass") if type(one) is str else one for one in given
    ]
    if not secrets or not all(type(s) is bytes and len(s) >= _SHORTEST_SECRET for s in secrets):
        raise ConfigurationError(
            f"{name} must be one or more random secrets of at least {_SHORTEST_SECRET} characters. "
            'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    return tuple(secrets)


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
        (), _secrets, "Secrets that encrypt values: the first writes, and all read.", secret=True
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
