"""What `AuditLog.stats` returns."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Stats:
    events: int
    unsealed: int
    #: The last position that is sealed, and the last that has been pruned.
    sealed: int
    pruned: int
    sealed_at: datetime | None
    #: Whether the last seal was made with a key.
    is_signed: bool
