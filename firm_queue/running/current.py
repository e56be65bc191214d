"""What a job, its middleware and its hooks can know about it, and what the job can do."""

import inspect
import json
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from firm_core import codec
from firm_core.borrowed import Conn
from firm_core.errors import ConfigurationError
from firm_core.lent import Lent
from firm_core.text import storable
from firm_queue.model.batch import Batch
from firm_queue.model.job import BATCH, TICK
from firm_queue.model.note import Note
from firm_queue.model.outcome import Claim
from firm_queue.running import journal, own_commit, steps
from firm_queue.running.host import current_claim, host_of

_LONGEST_MESSAGE = 500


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
    def of(cls, claim: Claim) -> RunningJob:
        labels = tuple(json.loads(claim.labels)) if claim.labels else ()
        meta = codec.decode(claim.meta) if claim.meta else {}
        attempt = claim.attempts + 1
        return cls(claim.id, claim.name, claim.queue, claim.priority, attempt, labels, meta, claim)

    @property
    def group(self) -> str | None:
        return self._claim.group

    @property
    def worker(self) -> str:
        """The id of the worker that runs it."""
        return host_of(self._claim).worker_id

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

    @property
    def stopping(self) -> bool:
        """Whether its worker wants to stop. Save your place, and `raise Snooze(0)`."""
        return bool(self._claim.stop) or host_of(self._claim).is_stopping()

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Say how far the job is. It never blocks: the worker writes the latest, now and then."""
        try:
            numbers = [_number(done), None if total is None else _number(total)]
        except TypeError, ValueError, OverflowError:
            raise ConfigurationError("progress takes finite numbers, then a message.") from None
        text = None if message is None else storable(str(message), _LONGEST_MESSAGE)
        self._claim.note(Note("progress", "", json.dumps([*numbers, text])))

    def get_batch(self) -> Batch:
        """The batch that the job is a member or a callback of, as it is now."""
        batch: Batch = host_of(self._claim).queue.get_batch(self._batch_id())
        return batch

    async def aget_batch(self) -> Batch:
        batch: Batch = await host_of(self._claim).queue.aget_batch(self._batch_id())
        return batch

    def step[**P, T](
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call `function` and save its result. If an earlier run has saved one, return that."""
        step = steps.Step(self._claim, name, function)
        value: T = step.skip() if step.is_saved else function(*args, **kwargs)
        if inspect.iscoroutine(value):
            value.close()
            raise ConfigurationError(f"The step {name!r} is async, so await astep(...).")
        if not step.is_saved:
            step.save(value)
        return value

    async def astep[**P, T](
        self,
        name: str,
        function: Callable[P, Awaitable[T] | T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """`step`, for an async job."""
        await journal.aload(self._claim)
        step = steps.Step(self._claim, name, function)
        called: Any = step.skip() if step.is_saved else function(*args, **kwargs)
        value: T = await called if inspect.isawaitable(called) else called
        if not step.is_saved:
            await host_of(self._claim).database.offload(step.save, value)
        return value

    def cursor(self, name: str, start: Any = None) -> steps.Cursor:
        """Its `value` is what a run of this job last gave to `advance`, or else `start`."""
        return steps.Cursor(self._claim, name, start)

    async def acursor(self, name: str, start: Any = None) -> steps.Cursor:
        await journal.aload(self._claim)
        return self.cursor(name, start)

    def transaction(self) -> Lent:
        """For `with` or `async with`. Its commit finishes the job, so its writes happen once."""
        return own_commit.transaction(self._claim)

    def finish(self, *, conn: Conn) -> None:
        """Make a transaction of your own the one whose commit finishes the job. Call it last."""
        own_commit.finish(self._claim, conn)

    async def afinish(self, *, conn: Conn) -> None:
        await own_commit.afinish(self._claim, conn)

    def _batch_id(self) -> str:
        if not (batch_id := self._claim.batch or self.meta.get(BATCH)):
            raise LookupError(f"The job {self.name} is neither a member nor a callback of a batch.")
        return str(batch_id)


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError
    return int(value) if isinstance(value, int) else float(value)


def current_job() -> RunningJob:
    """The job that is running in this thread or task."""
    claim = current_claim.get(None)
    if claim is None:
        raise LookupError("current_job() works only in a job that a worker is running.")
    return RunningJob.of(claim)
