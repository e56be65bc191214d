"""Every setting of the audit log."""

from dataclasses import dataclass
from typing import ClassVar

from firm_core.quantities import count, interval, switch
from firm_core.settings import optional, secrets, setting

parse_keys = secrets(16)


@dataclass(frozen=True)
class Settings:
    prefix: ClassVar[str] = "FIRM_AUDIT_"

    key: tuple[bytes, ...] = setting(
        (), parse_keys, "Secrets that authenticate: the first signs, and all verify.", secret=True
    )
    signed_after: int | None = setting(
        None, optional(count), "The last position from before the keys were in use."
    )
    retention: float | None = setting(None, optional(interval), "How long events are kept.")
    seal: bool = setting(True, switch, "Seal in the background of a process that records.")
    seal_interval: float = setting(1, interval, "How soon after a commit to seal.")
    prune: bool = setting(True, switch, "Prune in the background of a process that records.")
    prune_interval: float = setting(3600, interval, "How often to prune.")
    timeout: float = setting(10, interval, "How long a call retries a locked or lost database.")
    pool_size: int = setting(8, count, "Most connections of a process.")
