"""Users' code round each enqueue and each run: generators that yield where the work happens."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, field
from typing import Any

import msgspec

from firm_core import codec
from firm_core.errors import ConfigurationError
from firm_core.events import check_callback
from firm_queue.model.job import PreparedJob
from firm_queue.model.options import Options
from firm_queue.running.current import RunningJob

META_LIMIT = 4096


@dataclass(slots=True)
class OutgoingJob:
    """A job on its way into the database. Middleware may change the fields other than `name`."""

    name: str
    queue: str
    priority: int
    labels: list[str]
    #: Travels with the job, for `current_job().meta`: a tenant, a locale, a trace id.
    meta: dict[str, Any] = field(default_factory=dict)


class Middleware:
    """The first to be added is the outermost."""

    def __init__(self) -> None:
        self.on_enqueue: list[Callable[[list[OutgoingJob]], AbstractContextManager[object]]] = []
        self.on_run: list[Callable[[RunningJob], Any]] = []
        self._on_sync_run: list[Callable[[RunningJob], AbstractContextManager[object]]] = []

    def add_to_enqueue(self, function: Callable[..., Any]) -> None:
        self.on_enqueue.append(_context_manager(function, "jobs"))

    def add_to_run(self, function: Callable[..., Any]) -> None:
        if inspect.isasyncgenfunction(function):
            check_callback(_called(function), function, "job")
            self.on_run.append(asynccontextmanager(function))
        else:
            self.on_run.append(_context_manager(function, "job"))
            self._on_sync_run.append(self.on_run[-1])

    @contextmanager
    def enqueuing(self, jobs: Sequence[PreparedJob]) -> Iterator[list[PreparedJob]]:
        """Yields the jobs as the middleware has left them."""
        outgoing = [OutgoingJob(job.name, job.queue, job.priority, [*job.labels]) for job in jobs]
        with ExitStack() as stack:
            for middleware in self.on_enqueue:
                shown = list(outgoing)
                stack.enter_context(middleware(shown))
                if len(shown) != len(outgoing):
                    raise ConfigurationError(
                        "Middleware cannot add or remove jobs. To stop the enqueue, raise."
                    )
            try:
                yield list(map(_with_changes, jobs, outgoing, strict=True))
            except BaseException as error:
                # Middleware sees the error but cannot swallow it: the caller would count on a job.
                stack.__exit__(type(error), error, error.__traceback__)
                raise

    @contextmanager
    def running(self, job: RunningJob) -> Iterator[None]:
        with ExitStack() as stack:
            for middleware in self._on_sync_run:
                stack.enter_context(middleware(job))
            yield

    @asynccontextmanager
    async def running_async(self, job: RunningJob) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for middleware in self.on_run:
                context = middleware(job)
                if isinstance(context, AbstractContextManager):
                    stack.enter_context(context)
                else:
                    await stack.enter_async_context(context)
            yield


def _called(function: Callable[..., Any]) -> str:
    return f"The middleware {getattr(function, '__qualname__', function)}"


def _context_manager(
    function: Callable[..., Any], parameter: str
) -> Callable[[Any], AbstractContextManager[object]]:
    if not inspect.isgeneratorfunction(function):
        raise ConfigurationError(
            f"{_called(function)} must be a generator: "
            "a `def` with one `yield`, at the point where the work happens."
        )
    check_callback(_called(function), function, parameter)
    return contextmanager(function)


def _with_changes(job: PreparedJob, changed: OutgoingJob) -> PreparedJob:
    if changed.name != job.name:
        raise ConfigurationError(f"Middleware cannot rename the job {job.name}.")
    if not isinstance(changed.meta, dict):
        raise ConfigurationError(f"{job.name}: meta must be a dict. Set its keys.")
    options = Options().changed(
        {"queue": changed.queue, "priority": changed.priority, "labels": changed.labels}
    )
    meta = (
        codec.encode_named(f"{job.name}: meta", changed.meta, META_LIMIT) if changed.meta else None
    )
    return msgspec.structs.replace(
        job, queue=options.queue, priority=options.priority, labels=options.labels, meta=meta
    )
