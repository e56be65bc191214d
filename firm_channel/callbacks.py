"""Hands an inbox's messages to a function, one at a time. What it raises stops nothing."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from firm_channel.errors import MissedMessages, Unsubscribed
from firm_channel.inbox import Inbox
from firm_channel.model.message import Message, Stored
from firm_channel.subscription import leave
from firm_core.events import Events
from firm_core.offloading import Offloader

Callback = Callable[[Message], object]

#: How long one subscription keeps a thread while others wait for it.
_TURN = 0.01
_RAISED = "A subscription's callback raised"
_ENDED = "A subscription with a callback has ended"


class Callbacks:
    def __init__(self, threads: int, events: Events) -> None:
        self.offload = Offloader(threads)
        self._events = events
        self._tasks: set[asyncio.Task[None]] = set()  # a loop holds its tasks weakly

    def attach(self, inbox: Inbox, callback: Callback) -> None:
        """An async function runs on the caller's event loop, if there is one."""
        if inspect.iscoroutinefunction(callback):
            with suppress(RuntimeError):
                task = asyncio.get_running_loop().create_task(self._on_loop(inbox, callback))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
                return
        _OnThreads(inbox, callback, self.offload, self._events).schedule()

    async def _on_loop(self, inbox: Inbox, callback: Callable[[Message], Any]) -> None:
        try:
            while True:
                await inbox.ready()
                if stored := inbox.take():
                    try:
                        await callback(stored.opened())
                    except Exception as error:
                        self._events.error(_RAISED, error)
                    await asyncio.sleep(0)  # a long backlog must not keep the loop to itself
        except MissedMessages as error:
            self._events.error(_ENDED, error)
        except Unsubscribed:
            pass
        finally:
            leave(inbox)


class _OnThreads:
    def __init__(
        self, inbox: Inbox, callback: Callback, offload: Offloader, events: Events
    ) -> None:
        self._inbox = inbox
        self._callback = callback
        self._offload = offload
        self._events = events
        self._scheduled = threading.Lock()
        inbox.on_change = self.schedule

    def schedule(self) -> None:
        if self._inbox.is_ready() and self._scheduled.acquire(blocking=False):
            with suppress(RuntimeError):  # the interpreter is exiting
                self._offload.submit(self._take_a_turn)

    def _take_a_turn(self) -> None:
        until = time.monotonic() + _TURN
        try:
            while time.monotonic() < until and (stored := self._inbox.take()):
                self._call(stored)
        except Unsubscribed:
            return
        except MissedMessages as error:
            self._events.error(_ENDED, error)
            return
        self._scheduled.release()
        self.schedule()

    def _call(self, stored: Stored) -> None:
        try:
            if inspect.iscoroutine(result := self._callback(stored.opened())):
                asyncio.run(result)
        except BaseException as error:
            self._events.error(_RAISED, error)
