"""A job as users see it: before it is stored, and as the database last showed it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

import msgspec

from firm_core import codec
from firm_core.quantities import Duration
from firm_queue.model.bound import Bound

State = Literal[
    "scheduled", "ready", "blocked", "claimed", "finished", "failed", "discarded", "cancelled"
]
STATES: tuple[State, ...] = get_args(State)

# A job's lane says where it runs. It is in the ready table's indexes, so that a backlog of one
# kind never stands in the way of the other.
THREAD = 0
LOOP = 1
#: Enqueued by name, from a process that cannot know. The first worker to see it decides.
UNSORTED = 2

#: The key in a scheduled job's `meta` for the time of its tick.
TICK = "firm.tick"
#: And in a callback's, for the id of its batch.
BATCH = "firm.batch"


class Cap(msgspec.Struct, frozen=True, array_like=True):
    """What a limit asks of one label as a job is enqueued."""

    label: str
    waiting: int | None
    total: int | None
    #: So many in so many microseconds.
    rate: tuple[int, int] | None
    drop: bool


class Ties(msgspec.Struct, frozen=True, array_like=True):
    """What makes a job's enqueue or start depend on other jobs."""

    group: str | None = None
    unique: str | None = None
    replace: bool = False
    caps: tuple[Cap, ...] = ()
    after: tuple[str, ...] = ()
    #: Text for the job's eyes only. Unlike its arguments, nothing ever shows it.
    attachment: str | None = None

    def __repr__(self) -> str:
        return f"Ties(group={self.group!r}, unique={self.unique!r}, after={self.after!r})"


class PreparedJob(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A job that has been checked and encoded, for `Queue.enqueue_many`."""

    name: str
    arguments: str
    lane: int
    queue: str
    priority: int
    labels: tuple[str, ...]
    #: Microseconds to wait, and the moment to wait for. At most one is set.
    delay: int
    at: int | None
    meta: str | None = None
    ties: Ties | None = None


@dataclass(frozen=True)
class Failure:
    """One failed attempt."""

    attempt: int
    #: The exception's class, with its module unless it is built in.
    error: str
    message: str
    traceback: str = field(repr=False)
    failed_at: datetime


@dataclass(frozen=True, slots=True)
class Run:
    """One attempt of a job that has `record_runs`."""

    attempt: int
    worker: str
    #: By the worker's clock.
    started_at: datetime


@dataclass(frozen=True, slots=True)
class Progress:
    """What a job last said of how far it is."""

    done: float
    total: float | None = None
    message: str | None = None

    @property
    def fraction(self) -> float | None:
        return None if not self.total else min(self.done / self.total, 1)

    def __str__(self) -> str:
        amount = f"{self.done:,}" + ("" if self.total is None else f" of {self.total:,}")
        return f"{amount}: {self.message}" if self.message else amount


@dataclass(frozen=True, slots=True)
class Job(Bound):
    """A snapshot. `Queue.get(job.id)` gives a newer one."""

    id: str
    name: str
    state: State
    queue: str
    priority: int
    labels: tuple[str, ...]
    enqueued_at: datetime
    #: When the job could, or can, first run; for a retry, when the next attempt can.
    due_at: datetime
    #: When it entered its state.
    since: datetime
    #: Left out of the repr, as they may be secret. `args` and `kwargs` decode them.
    arguments: str = field(repr=False)
    #: Attempts that have ended since it was enqueued, or retried by hand.
    attempts: int = 0
    #: Times in a row that a worker died while holding it.
    crashes: int = 0
    #: Oldest first.
    failures: tuple[Failure, ...] = ()
    #: What a blocked job waits for.
    blocked_by: str | None = None
    #: The id of the worker that holds a claimed job.
    worker: str | None = None
    group: str | None = None
    unique: str | None = None
    #: The id of the batch that it is a member of.
    batch: str | None = None
    #: The jobs that it still waits for.
    after: tuple[str, ...] = ()
    progress: Progress | None = None
    #: The names of its saved steps, oldest first.
    steps: tuple[str, ...] = ()
    #: With `record_runs`: the attempts that have ended, oldest first.
    runs: tuple[Run, ...] = ()

    def result(self, timeout: Duration | None = None) -> Any:
        """Wait for the job to end, and return what it returned. See `Queue.result`."""
        return self._queue.result(self, timeout=timeout)

    async def aresult(self, timeout: Duration | None = None) -> Any:
        return await self._queue.aresult(self, timeout=timeout)

    def why(self) -> str:
        """Why the job is not running now, in sentences."""
        return str(self._queue.why(self))

    async def awhy(self) -> str:
        return str(await self._queue.awhy(self))

    def cancel(self) -> bool:
        """Keep the job from running, or stop it. False if it is too late for either."""
        return bool(self._queue.cancel(self))

    async def acancel(self) -> bool:
        return bool(await self._queue.acancel(self))

    @property
    def args(self) -> tuple[Any, ...]:
        """As stored: an enum, dataclass or model shows as its plain data."""
        return tuple(codec.decode(self.arguments)[0])

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(codec.decode(self.arguments)[1])
