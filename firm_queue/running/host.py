"""What a running job can reach of its worker."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from firm_core.database import Database
from firm_queue.errors import Interrupted
from firm_queue.model.outcome import Claim

current_claim: ContextVar[Claim] = ContextVar("firm_queue_claim")


@dataclass(frozen=True)
class Host:
    worker_id: str
    database: Database
    #: The `Queue`.
    queue: Any
    is_stopping: Callable[[], bool]


def host_of(claim: Claim) -> Host:
    if claim.host is None:
        raise LookupError("This works only in a job that a worker is running.")
    host: Host = claim.host
    return host


def heed_stop(claim: Claim | None) -> None:
    """Our own code is never interrupted from outside, so where it waits or writes, it asks."""
    if claim and claim.stop:
        raise Interrupted
