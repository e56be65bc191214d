"""The roles on threads of the application's own process."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from types import TracebackType

from firm_core import keys
from firm_core.errors import ConfigurationError
from firm_core.transactions import Transaction
from firm_queue.roles.dispatcher import Dispatcher
from firm_queue.roles.scheduler import Scheduler
from firm_queue.roles.worker import Worker
from firm_queue.running.backlog import has_more
from firm_queue.running.host import current_claim
from firm_queue.running.origin import is_in_a_cell
from firm_queue.runtime import Runtime
from firm_queue.store import census


class Running:
    """What `Queue.running` returns. Leaving it stops the roles as SIGTERM would.

    Under `async with`, async jobs run on the application's own event loop.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.RLock()
        self._idle = threading.Event()
        self._thread: threading.Thread | None = None
        self._stopping = False
        self._jobs = 0
        self._scheduler = Scheduler(runtime)

    @property
    def is_live(self) -> bool:
        """Whether the roles run. A database that is down does not change that."""
        return self._thread is not None and self._thread.is_alive()

    @property
    def is_ready(self) -> bool:
        """Whether the worker takes jobs, and has lately reached the database."""
        return self.is_live and self._worker.is_ready

    def start(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        if not is_in_a_cell():
            self._start_working(loop)
            self._scheduler.start()

    def _start_working(self, loop: asyncio.AbstractEventLoop | None) -> None:
        if self._thread:
            raise ConfigurationError(
                "These roles have been started. Call running() again for more."
            )
        self._runtime.database.check()
        self._dispatcher = Dispatcher(self._runtime)
        self._dispatcher.start()
        self._worker = self._new_worker(loop)
        self._thread = threading.Thread(
            target=self._work, args=(loop,), name="firm-worker", daemon=True
        )
        self._thread.start()

    def stop(self, grace: float | None = None) -> None:
        """Wait up to `grace` for running jobs, then put them back. Ctrl-C skips the wait."""
        if self._thread is None:
            return
        try:
            self.ask_to_stop(grace)
            self._scheduler.stop()
            self._thread.join()
        except BaseException:
            self.ask_to_stop(0)
            self._thread.join()
            raise
        finally:
            self._dispatcher.stop()

    def drain(self, loop: asyncio.AbstractEventLoop | None = None) -> int:
        if current_claim.get(None):
            raise ConfigurationError("drain() inside a job would wait for that job for ever.")
        if is_in_a_cell():
            return 0
        self._start_working(loop)
        try:
            while not self._stopping:
                # The worker would try for ever, but here someone is waiting for an answer.
                if not self._idle.wait(0.25) and (error := self._worker.role.error):
                    raise error
                self._idle.clear()
                runs = self._worker.lifespan.jobs  # one that ends meanwhile may release another
                if self._runtime.database.read(self._is_drained) and (
                    runs == self._worker.lifespan.jobs
                ):
                    break
        except BaseException:
            self.stop(0)
            raise
        self.stop()
        return self._jobs

    async def adrain(self) -> int:
        return await self._off_the_loop(partial(self.drain, asyncio.get_running_loop()))

    def __enter__(self) -> Running:
        self.start()
        return self

    def __exit__(self, kind: type | None, error: object, traceback: TracebackType | None) -> None:
        self.stop()

    async def __aenter__(self) -> Running:
        await self._off_the_loop(partial(self.start, asyncio.get_running_loop()))
        return self

    async def __aexit__(
        self, kind: type | None, error: object, traceback: TracebackType | None
    ) -> None:
        await self._off_the_loop(self.stop)

    async def _off_the_loop[T](self, function: Callable[[], T]) -> T:
        call = asyncio.ensure_future(asyncio.to_thread(function))
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            # The roles need this loop in order to stop, so wait here until they have.
            self.ask_to_stop(0)
            await asyncio.wait([call])
            await asyncio.to_thread(self.stop, 0)
            raise

    def _new_worker(self, loop: asyncio.AbstractEventLoop | None) -> Worker:
        return Worker(self._runtime, keys.new_key(), loop=loop, on_idle=self._idle.set)

    def _work(self, loop: asyncio.AbstractEventLoop | None) -> None:
        try:
            while True:
                if self._stopping:
                    self._worker.stop(0)
                self._worker.run()
                self._jobs += self._worker.lifespan.jobs
                with self._lock:
                    if self._stopping:
                        return
                    self._worker = self._new_worker(loop)
        finally:
            self._stopping = True
            self._idle.set()

    def ask_to_stop(self, grace: float | None) -> None:
        """`stop` without the wait. Safe in a signal handler."""
        with self._lock:
            self._stopping = True
            if self._thread:
                self._worker.stop(grace)

    def _is_drained(self, tx: Transaction) -> bool:
        pools = self._runtime.settings.queues

        def any_claimed() -> bool:
            return any(pool.serves(name) for name in census.claimed_queues(tx) for pool in pools)

        # In the order of a job's life, and claimed at both ends, so that no move slips between.
        return not (any_claimed() or has_more(tx, self._runtime) or any_claimed())
