"""Every tuning setting of the channel."""

from dataclasses import dataclass
from typing import ClassVar

from firm_core.quantities import count, interval, seconds, size, switch
from firm_core.settings import optional, setting


@dataclass(frozen=True)
class Settings:
    prefix: ClassVar[str] = "FIRM_CHANNEL_"

    retention: float | None = setting(86400, optional(seconds), "How long messages are kept.")
    trim: bool = setting(True, switch, "Trim in the background of a process that broadcasts.")
    trim_interval: float = setting(5, interval, "How often to trim.")
    poll_interval: float = setting(0.04, interval, "How often an idle listener looks for messages.")
    buffer: int = setting(1000, count, "Most messages that wait in memory for one subscriber.")
    buffer_size: int = setting(4 * 2**20, size, "Bytes at which that buffer is full too.")
    threads: int = setting(32, count, "Plain callbacks that run at once.")
    timeout: float = setting(10, interval, "How long a call retries a locked or lost database.")
    pool_size: int = setting(
        8, count, "Most connections of a process, but for the one that listens."
    )
    notify: bool = setting(True, switch, "Wake listeners at a commit, ahead of their next poll.")
