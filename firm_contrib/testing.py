"""What a test does with the application's objects: look, drain, and move the time."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Self

from firm_channel import Channel
from firm_core.errors import ConfigurationError
from firm_core.events import Runner
from firm_core.frameworks import INSTANCES
from firm_core.offloading import running_loop
from firm_core.quantities import Duration, microseconds, seconds
from firm_core.signatures import signature_of
from firm_core.statements import CLOCK
from firm_queue import Job, Queue
from firm_queue.running.inline import Inline

_WAITING = ("scheduled", "ready", "blocked")
_PAGE = 1000
_MOST_RUNS = 10_000


class Harness:
    """It works on these objects, or on all that there are. Leaving its block resets the time."""

    def __init__(self, *objects: object) -> None:
        self._objects = objects

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        CLOCK.set_ahead(0)

    # Looking

    def enqueued(self, job: object = None) -> list[Job]:
        """The jobs that wait to run, oldest first. `job` is a job, a Django task, or a name."""
        name = _name_of(job)
        found = {one.id: one for queue in self._all(Queue) for one in _every(queue, name)}
        return [found[key] for key in sorted(found) if found[key].state in _WAITING]

    def assert_enqueued(self, job: object, /, *args: Any, **kwargs: Any) -> Job:
        """Exactly one such job waits, with these arguments if any are given. Returns it."""
        __tracebackhide__ = True
        if len(found := self._matching(job, args, kwargs)) != 1:
            raise self._mismatch(f"one {_call(_name_of(job), args, kwargs)}", len(found))
        return found[0]

    def assert_not_enqueued(self, job: object = None, /, *args: Any, **kwargs: Any) -> None:
        """No such job waits. Without `job`, none at all."""
        __tracebackhide__ = True
        if found := self._matching(job, args, kwargs):
            raise self._mismatch(f"no {_call(_name_of(job) or 'job', args, kwargs)}", len(found))

    def broadcasts(self, name: str) -> list[Any]:
        """The payloads that have been sent to this channel, oldest first."""
        channels = {repr(channel): channel for channel in self._all(Channel)}
        return [m.payload for one in channels.values() for m in one.history(name, limit=10_000)]

    # Running

    def drain(self, *, raising: bool = True) -> int:
        """Run the jobs that are ready, one at a time on this thread, and count the runs.

        What an attempt raises is recorded as a worker would, then raised here if `raising`.
        """
        if running_loop():
            raise ConfigurationError("In an async test, await adrain().")
        with asyncio.Runner() as loop:
            return self._drain(partial(_run_in_new_context, loop), raising)

    async def adrain(self, *, raising: bool = True) -> int:
        """`drain`, with async jobs on the caller's event loop."""
        loop = asyncio.get_running_loop()

        def run(coroutine: Coroutine[Any, Any, Any]) -> object:
            return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

        return await self._aside(partial(self._drain, run, raising))

    # Time

    @property
    def now(self) -> datetime:
        """The time as the queue, the cache and the others have it."""
        return datetime.now(UTC) + timedelta(microseconds=CLOCK.ahead)

    def travel(self, duration: Duration = 0, **units: float) -> None:
        """Move the database's clock on, for this process: `travel(60)` or `travel(hours=1)`."""
        ahead = microseconds(seconds("duration", duration) + seconds("units", timedelta(**units)))
        for queue in self._all(Queue):
            if queue._plans:  # a schedule makes no job for a time before it was first seen
                with _inline(queue, asyncio.run):
                    pass
        CLOCK.set_ahead(CLOCK.ahead + ahead)

    async def atravel(self, duration: Duration = 0, **units: float) -> None:
        await self._aside(partial(self.travel, duration, **units))

    def _all[T](self, kind: type[T]) -> list[T]:
        return [one for one in self._objects or list(INSTANCES) if isinstance(one, kind)]

    async def _aside[T](self, call: Callable[[], T]) -> T:
        for queue in self._all(Queue):
            if (framework := queue._database.framework) and (detour := await framework.detour()):
                result: T = await detour(call)
                return result
        return await asyncio.to_thread(call)

    def _drain(self, run: Runner, raising: bool) -> int:
        runs, before, queues = 0, -1, self._all(Queue)
        while runs > before:  # a job of one queue may enqueue one of another
            before = runs
            for queue in queues:
                with _inline(queue, run) as worker:
                    for outcome in worker.outcomes():
                        if raising and outcome.report and outcome.state != "discarded":
                            raise outcome.report.exception
                        if (runs := runs + 1) > _MOST_RUNS:
                            raise AssertionError(f"{outcome.claim.name} goes on for ever.")
            if len(queues) == 1:
                break
        return runs

    def _matching(self, job: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Job]:
        waiting = self.enqueued(job)
        if not (args or kwargs):
            return waiting
        known = (queue._definitions.get(_name_of(job) or "") for queue in self._all(Queue))
        if not (definition := next(filter(None, known), None)):
            return [one for one in waiting if (one.args, one.kwargs) == (args, kwargs)]

        def named(args: Any, kwargs: Any) -> dict[str, Any]:
            bound = signature_of(definition.function).bind(*args, **kwargs)
            bound.apply_defaults()
            return bound.arguments

        wanted, decode = named(args, kwargs), definition.arguments.decode
        return [one for one in waiting if named(*decode(one.arguments)) == wanted]

    def _mismatch(self, expected: str, found: int) -> AssertionError:
        calls = [_call(one.name, one.args, one.kwargs) for one in self.enqueued()]
        waiting = "".join(f"\n  {call}" for call in calls[:20]) or " nothing"
        return AssertionError(f"Expected {expected}, and found {found}. Waiting:{waiting}")


def _inline(queue: Queue, run: Runner) -> Inline:
    framework = queue._database.framework
    return Inline(queue._runtime(queue.settings), framework.run if framework else run)


def _run_in_new_context(loop: asyncio.Runner, coroutine: Coroutine[Any, Any, Any]) -> object:
    return loop.get_loop().run_until_complete(coroutine)  # `loop.run` would reuse one context


def _every(queue: Queue, name: str | None) -> Iterator[Job]:
    page = queue.jobs(name=name, limit=_PAGE)
    while page:
        yield from page
        page = queue.jobs(name=name, limit=_PAGE, before=page[-1]) if len(page) == _PAGE else []


def _name_of(job: Any) -> str | None:
    name = getattr(job, "module_path", None) or getattr(job, "name", job)
    if not (name is None or isinstance(name, str)):
        raise ConfigurationError(f"Give a job, a task or a name, not {job!r:.80}.")
    return name


def _call(name: str | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    written = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
    return f"{name}({', '.join(written):.300})" if written else str(name)
