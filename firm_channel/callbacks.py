"""Hands an inbox's messages to a function, one at a time. What it raises stops nothing."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from firm_channel.errors import MissedMessages, Unsubscribed
from firm_channel.inbox import Inbox
from firm_channel.model.message import Message, Stored
from firm_channel.subscription import Subscription
from firm_core.events import Events
from firm_core.offloading import Offloader, running_loop

Callback = Callable[[Message], object]

#: How long one subscription keeps a thread while others wait for it.
_TURN = 0.01
_RAISED = "A subscription's callback raised"


class Callbacks:
    def __init__(self, threads: int, events: Events) -> None:
        self.offload = Offloader(threads)
        self._events = events
        self._tasks: set[asyncio.Task[None]] = set()  # a loop holds its tasks weakly

    def attach(self, subscription: Subscription, inbox: Inbox, callback: Callback) -> None:
        """What is async runs on the caller's event loop, if there is one."""
        loop = running_loop()
        courier = _Courier(subscription, inbox, callback, self._events, loop)
        if loop and inspect.iscoroutinefunction(callback):
            self._tasks.add(task := loop.create_task(courier.serve_on_loop()))
            task.add_done_callback(self._tasks.discard)
        else:
            inbox.on_change = partial(courier.schedule, self.offload)
            courier.schedule(self.offload)


class _Courier:
    def __init__(
        self,
        subscription: Subscription,
        inbox: Inbox,
        callback: Callable[[Message], Any],
        events: Events,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._subscription = subscription
        self._inbox = inbox
        self._callback = callback
        self._events = events
        self._loop = loop
        self._has_ended = False
        self._scheduled = threading.Lock()

    async def serve_on_loop(self) -> None:
        task = asyncio.current_task()
        with self._subscription:
            while not self._has_ended:
                await self._inbox.ready()
                if stored := self._take():
                    try:
                        await self._callback(stored.opened())
                    except (Exception, asyncio.CancelledError) as error:
                        if task and task.cancelling():
                            raise
                        self._events.error(_RAISED, error)
                    await asyncio.sleep(0)  # a long backlog must not keep the loop to itself

    def schedule(self, offload: Offloader) -> None:
        is_over = self._has_ended or isinstance(self._inbox.end, Unsubscribed)
        if self._inbox.is_ready() and not is_over and self._scheduled.acquire(blocking=False):
            with suppress(RuntimeError):  # the interpreter is exiting
                offload.submit(partial(self._take_a_turn, offload))

    def _take_a_turn(self, offload: Offloader) -> None:
        until = time.monotonic() + _TURN
        try:
            while time.monotonic() < until and (stored := self._take()):
                self._call(stored)
        finally:
            self._scheduled.release()
            self.schedule(offload)

    def _call(self, stored: Stored) -> None:
        try:
            if inspect.iscoroutine(result := self._callback(stored.opened())):
                if self._loop and self._loop.is_running():
                    asyncio.run_coroutine_threadsafe(result, self._loop).result()
                else:
                    asyncio.run(result)
        except BaseException as error:
            self._events.error(_RAISED, error)

    def _take(self) -> Stored | None:
        try:
            return self._inbox.take()
        except Unsubscribed:
            self._has_ended = True
        except MissedMessages as error:
            self._has_ended, error.subscription = True, self._subscription
            self._events.error("A subscription with a callback has ended", error)
        return None
