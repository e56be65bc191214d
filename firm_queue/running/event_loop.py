"""The one long-lived event loop on which a worker's async jobs and hooks run."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from firm_queue.errors import Interrupted
from firm_queue.running.host import current_claim

_CLEAN_UP = 1.0
_HEED_INTERVAL = 0.05


class EventLoop:
    """The application's own loop, if it lends one; else ours, started when first needed."""

    def __init__(self, lent: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = lent
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._closing = False

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(
                    target=self._serve, args=(self._loop,), name="firm-loop", daemon=True
                )
                self._thread.start()
            return self._loop

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """From another thread: run `coroutine` to its end, and raise what it raises."""
        future = asyncio.run_coroutine_threadsafe(_caught(coroutine), self.get())
        claim = current_claim.get(None)
        while not concurrent.futures.wait([future], _HEED_INTERVAL).done:
            if claim and claim.stop:
                future.cancel()
                raise Interrupted
        result, error = future.result()
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        if self._thread and self._loop:
            self._closing = True
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(2 * _CLEAN_UP)

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        asyncio.set_event_loop(loop)
        while not self._closing:
            # A task that a job has left behind can end `run_forever`, but not the other jobs.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
        with suppress(RuntimeError):  # the stop from `close` may come only now
            loop.run_until_complete(_wind_down())
        loop.close()


async def _caught(coroutine: Coroutine[Any, Any, Any]) -> tuple[Any, BaseException | None]:
    try:
        return await coroutine, None
    except BaseException as error:
        return None, error


async def _wind_down() -> None:
    leftovers = asyncio.all_tasks() - {asyncio.current_task()}
    for task in leftovers:
        task.cancel()
    if leftovers:
        await asyncio.wait(leftovers, timeout=_CLEAN_UP)
    await asyncio.get_running_loop().shutdown_asyncgens()
