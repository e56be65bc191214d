"""Every setting of the audit log."""

from dataclasses import dataclass
from typing import ClassVar

from firm_core.errors import ConfigurationError
from firm_core.quantities import count, interval, seconds, switch
from firm_core.settings import optional, secrets, setting

parse_keys = secrets(16)


def age(name: str, value: object) -> float:
    """As text it needs its unit: 400 for 400d would delete the log."""
    number = seconds(name, value)
    if number and isinstance(value, str) and not value.strip()[-1].isalpha():
        raise ConfigurationError(f"{name} needs a unit, as in {value.strip()}d for days.")
    return number


def _retention(name: str, value: object) -> float:
    return interval(name, age(name, value))


@dataclass(frozen=True)
class Settings:
    prefix: ClassVar[str] = "FIRM_AUDIT_"

    key: tuple[bytes, ...] = setting(
        (), parse_keys, "Secrets that authenticate: the first signs, and all verify.", secret=True
    )
    signed_after: int | None = setting(
        None, optional(count), "The last position from before the keys were in use."
    )
    retention: float | None = setting(None, optional(_retention), "How long events are kept.")
    seal: bool = setting(True, switch, "Seal in the background of a process that records.")
    seal_interval: float = setting(1, interval, "How soon after a commit to seal.")
    prune: bool = setting(True, switch, "Prune in the background of a process that records.")
    prune_interval: float = setting(3600, interval, "How often to prune.")
    timeout: float = setting(10, interval, "How long a call retries a locked or lost database.")
    pool_size: int = setting(8, count, "Most connections of a process.")
