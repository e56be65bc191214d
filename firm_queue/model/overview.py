"""What operators see of queues, workers, failures, limits and the work that has been done."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from firm_queue.model.job import State
from firm_queue.model.selection import parse_pools


@dataclass(frozen=True)
class QueueInfo:
    """A named queue that is paused, or has a job that has not ended."""

    name: str
    paused: bool
    #: For the states scheduled, ready, blocked, claimed and failed.
    counts: dict[State, int]
    #: The seconds for which its longest-waiting job has been due. 0 if none is.
    latency: float
    #: The live workers that serve it.
    workers: int
    #: Its blocked jobs that wait for a worker which knows their name.
    unknown: int

    @property
    def is_unserved(self) -> bool:
        """Whether it has a backlog that nobody will take."""
        return bool(self.latency) and not (self.workers or self.paused)


@dataclass(frozen=True)
class WorkerInfo:
    id: str
    hostname: str
    pid: int
    queues: str
    stopping: bool
    started_at: datetime
    heartbeat_at: datetime
    #: Whether it has been silent for its `dead_after`, and no dispatcher has removed it yet.
    stale: bool
    job_names: tuple[str, ...] = field(repr=False)

    def serves(self, queue: str) -> bool:
        """Whether it will take more jobs from there."""
        pools = () if self.stale or self.stopping else parse_pools("queues", self.queues)
        return any(pool.serves(queue) for pool in pools)


@dataclass(frozen=True)
class FailureGroup:
    """The failed jobs of one name whose last error is of one class."""

    name: str
    error: str
    count: int
    #: The id of the newest of them, and when the last of them failed.
    example: str
    last_failed_at: datetime


@dataclass(frozen=True)
class LimitInfo:
    """A label or a group that is in use."""

    kind: Literal["label", "group"]
    name: str
    #: What it allows. A label's numbers are in the workers' code, and show while jobs wait.
    rule: str | None
    #: The ids of the jobs that hold its slots, or of the group's head.
    holders: tuple[str, ...]
    waiting: int


@dataclass(frozen=True)
class Activity:
    """Runs that have ended: in the stretch from `start`, or of one job name in one queue."""

    start: datetime | None
    queue: str | None
    name: str | None
    runs: int
    finished: int
    #: Jobs that failed for good, and runs that failed and are to be retried.
    failed: int
    retried: int
    #: Seconds in all: from when they were due until they started, and from then until they ended.
    waited: float
    took: float
