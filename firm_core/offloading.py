"""The private thread pool on which async twins run their sync operation."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from firm_core import forking

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Offloader:
    """Its threads are ours, so a stalled database cannot fill the loop's default executor."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._executor = ThreadPoolExecutor(self._threads, thread_name_prefix="firm-call")

    async def __call__(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        context = contextvars.copy_context()
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, lambda: context.run(function, *args, **kwargs)
        )

    def submit(self, function: Callable[[], None]) -> None:
        self._executor.submit(function)

    def close(self) -> None:
        """End the threads. A later call starts new ones."""
        executor = self._executor
        self._reset()
        executor.shutdown()


class _Offloads(Protocol):
    @property
    def _offload(self) -> Offloader: ...


Owner = TypeVar("Owner", bound=_Offloads)


def twin(
    method: Callable[Concatenate[Owner, P], T],
) -> Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]:
    """The async twin of a method: `aget = twin(get)`."""

    async def offloaded(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._offload(method, self, *args, **kwargs)

    return named_as_twin(offloaded, method)


def named_as_twin(function: F, method: Callable[..., Any]) -> F:
    function.__name__ = f"a{method.__name__}"
    function.__doc__ = f"`{method.__name__}`, without blocking the event loop."
    return function
