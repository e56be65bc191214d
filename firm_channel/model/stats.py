"""What `Channel.stats` returns."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Stats:
    messages: int
    #: The position of the last message, and the lowest that `after=` can name.
    position: int
    trimmed: int
    oldest: datetime | None
    #: Of this object.
    subscriptions: int
