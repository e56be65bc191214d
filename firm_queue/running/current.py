"""What a job, its middleware and its hooks can know about it."""

import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from firm_core import codec
from firm_queue.model.job import TICK
from firm_queue.model.outcome import Claim

current_claim: ContextVar[Claim] = ContextVar("firm_queue_claim")


@dataclass(frozen=True)
class RunningJob:
    id: str
    name: str
    queue: str
    priority: int
    #: 1 on the first run. A snooze, a crash or a shutdown does not raise it.
    attempt: int
    labels: tuple[str, ...]
    #: What enqueue middleware put there.
    meta: dict[str, Any] = field(repr=False)
    _claim: Claim = field(repr=False, compare=False)

    @classmethod
    def of(cls, claim: Claim) -> "RunningJob":
        labels = tuple(json.loads(claim.labels)) if claim.labels else ()
        meta = codec.decode(claim.meta) if claim.meta else {}
        attempt = claim.attempts + 1
        return cls(claim.id, claim.name, claim.queue, claim.priority, attempt, labels, meta, claim)

    @property
    def group(self) -> str | None:
        return self._claim.group

    @property
    def tick(self) -> datetime | None:
        """The time for which a schedule made this job."""
        return self.meta.get(TICK)

    @property
    def args(self) -> tuple[Any, ...]:
        """As stored: an enum, dataclass or model shows as its plain data."""
        return tuple(codec.decode(self._claim.arguments or "")[0])

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(codec.decode(self._claim.arguments or "")[1])


def current_job() -> RunningJob:
    """The job that is running in this thread or task."""
    claim = current_claim.get(None)
    if claim is None:
        raise LookupError("current_job() works only in a job that a worker is running.")
    return RunningJob.of(claim)
