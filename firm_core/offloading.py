"""The private thread pool on which async twins run their sync operation."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Concatenate, Protocol

from firm_core import forking
from firm_core.crew import Crew
from firm_core.frameworks import Framework

#: A future, and its result or its error.
Outcome = tuple[asyncio.Future[Any], Any, BaseException | None]


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


def settle(outcomes: list[Outcome]) -> None:
    """Complete futures from any thread, with one wake-up for each event loop."""
    by_loop: dict[asyncio.AbstractEventLoop, list[Outcome]] = {}
    for outcome in outcomes:
        by_loop.setdefault(outcome[0].get_loop(), []).append(outcome)
    for loop, some in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed, so nobody waits
            loop.call_soon_threadsafe(_settle, some)


def _settle(outcomes: list[Outcome]) -> None:
    for future, result, error in outcomes:
        if future.cancelled():
            continue
        if error is None:
            future.set_result(result)
        else:  # a future refuses a StopIteration
            future.set_exception(
                RuntimeError(repr(error)) if type(error) is StopIteration else error
            )


class Offloader:
    """Its threads are ours, so a stalled database cannot fill the loop's default executor."""

    def __init__(self, threads: int) -> None:
        #: If it has a transaction open for the caller, a call runs on that transaction's thread.
        self.framework: Framework | None = None
        self._threads = threads
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._crew = Crew(self._threads)

    async def __call__[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        if self.framework and (detour := await self.framework.detour()):
            result: T = await detour(partial(function, *args, **kwargs))
            return result
        context, loop = contextvars.copy_context(), asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()

        def call() -> None:
            if not future.cancelled():
                try:
                    settle([(future, context.run(function, *args, **kwargs), None)])
                except BaseException as error:
                    settle([(future, None, error)])

        self._crew.submit(call)
        return await future

    def submit(self, function: Callable[[], None]) -> None:
        self._crew.submit(function)

    def close(self, *, wait: bool = True) -> None:
        """End the threads. A later call starts new ones."""
        crew = self._crew
        self._reset()
        crew.dismiss(wait=wait)


class _Offloads(Protocol):
    @property
    def _offload(self) -> Offloader: ...


def twin[Owner: _Offloads, **P, T](
    method: Callable[Concatenate[Owner, P], T],
) -> Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]:
    """The async twin of a method: `aget = twin(get)`."""

    async def offloaded(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._offload(method, self, *args, **kwargs)

    return named_as_twin(offloaded, method)


def named_as_twin[F: Callable[..., Any]](function: F, method: Callable[..., Any]) -> F:
    function.__name__ = f"a{method.__name__}"
    function.__doc__ = f"`{method.__name__}`, without blocking the event loop."
    return function
