"""The listener's thread, which runs while there are subscriptions, and the way to reach it."""

import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack

from firm_channel.errors import Unsubscribed
from firm_channel.inbox import Inbox
from firm_channel.model.names import Interest
from firm_channel.roles.listener import Join, Listener
from firm_channel.settings import Settings
from firm_core import forking
from firm_core.database import Database
from firm_core.events import Events
from firm_core.offloading import settle
from firm_core.roles import RoleLoop

#: How long the thread outlasts the last subscription, as the next often follows at once.
_LINGER = 2
_CLOSED = "The channel has been closed."


class Post:
    def __init__(self, database: Database, settings: Settings, events: Events) -> None:
        self._database = database
        self._settings = settings
        self._events = events
        self._listener: Listener | None = None
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        for inbox in self._listener.inboxes if self._listener else ():
            inbox.disown(
                Unsubscribed("A subscription does not cross a fork. Subscribe again here.")
            )
        self._listener = None
        self._lock = threading.Lock()
        self._loop: RoleLoop | None = None
        self._needed_at = 0.0

    @property
    def subscriptions(self) -> int:
        return sum(not one.end for one in self._listener.inboxes.copy()) if self._listener else 0

    def open(self, interest: Interest, after: int | None) -> tuple[Inbox, Future[None]]:
        """A new inbox, and when it is in place."""
        with self._lock:
            if not (self._listener and self._loop):
                self._listener, self._loop = self._start()
            listener, loop = self._listener, self._loop

            def attend(inbox: Inbox) -> None:
                listener.asking.append(inbox)
                if not inbox.end:
                    loop.wake()

            inbox = Inbox(interest, self._settings, attend, lambda: listener.cursor)
            listener.joining.append(join := Join(inbox, after, Future()))
        loop.wake()
        return inbox, join.done

    def close(self) -> None:
        """End every subscription, and the thread."""
        with self._lock:
            listener, loop = self._listener, self._loop
            self._listener = self._loop = None
        if listener and loop:
            loop.stop()
            _end_subscriptions(listener)  # now, as the thread may be waiting for the database
            loop.join(1)

    def _start(self) -> tuple[Listener, RoleLoop]:
        listener, stack = Listener(self._database, self._settings), ExitStack()

        def wake() -> None:
            if listener.alert():
                loop.wake()

        def tick() -> float | None:
            wait = listener.tick()
            return None if self._retires(listener) else wait

        loop = RoleLoop("listener", tick, self._events, at_end=stack.close)
        stack.callback(_turn_away, listener)
        stack.enter_context(self._database.wakeups.calling(wake))
        self._needed_at = time.monotonic()
        loop.start()
        return listener, loop

    def _retires(self, listener: Listener) -> bool:
        with self._lock:
            if listener.inboxes or listener.joining:
                self._needed_at = time.monotonic()
            elif time.monotonic() > self._needed_at + _LINGER and self._listener is listener:
                self._listener = self._loop = None
                return True
        return False


def _end_subscriptions(listener: Listener) -> None:
    for inbox in listener.inboxes.copy():
        settle(inbox.finish(Unsubscribed(_CLOSED)))


def _turn_away(listener: Listener) -> None:
    """However the thread ends, nobody is left waiting for it."""
    _end_subscriptions(listener)
    for join in listener.joining:
        if join.done.set_running_or_notify_cancel():
            join.done.set_exception(Unsubscribed(_CLOSED))
