"""One subscriber's bounded buffer: the listener fills it, and any thread or task takes from it."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from firm_channel.errors import Unsubscribed
from firm_channel.model.message import Stored
from firm_channel.model.names import Interest
from firm_channel.settings import Settings
from firm_core.errors import FirmError
from firm_core.offloading import Outcome


class Inbox:
    """It is *live* while each poll fills it. Once full it is *behind*, and reads for itself."""

    def __init__(
        self,
        interest: Interest,
        settings: Settings,
        attend: Callable[[Inbox], None],
        cursor: Callable[[], int],
    ) -> None:
        self.interest = interest
        #: It has had every message up to here. While it is live, also up to the listener's cursor.
        self.through = 0
        self.is_live = False
        #: Why no more will be put in.
        self.end: FirmError | None = None
        #: Called after each change, on the listener's thread.
        self.on_change: Callable[[], None] | None = None
        self._settings = settings
        self._attend = attend
        self._cursor = cursor
        self._messages: deque[Stored] = deque()
        self._size = 0
        self._has_asked = False
        # Re-entrant, because the collector may close a forgotten subscription at any point.
        self._changed = threading.Condition(threading.RLock())
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def room(self) -> tuple[int, int]:
        """In messages and in bytes."""
        return self._settings.buffer - len(self._messages), self._settings.buffer_size - self._size

    def put(self, messages: Sequence[Stored], through: int, *, live: bool) -> list[Outcome]:
        """Take what fits of all that it wants up to `through`. Returns the tasks to wake."""
        with self._changed:
            if self.end:
                return []
            count, size = self.room
            for message in messages:
                if message.position <= self.through:
                    continue
                if count <= 0 or size <= 0:
                    through, live = message.position - 1, False
                    break
                self._messages.append(message)
                self._size += message.size
                count, size = count - 1, size - message.size
            self.through, self.is_live = max(self.through, through), live
            self._has_asked = False
            self._ask_if_low()
            return self._announce() if self._messages else []

    def finish(self, error: FirmError) -> list[Outcome]:
        """What is buffered is still taken first, unless it is the subscriber who leaves."""
        with self._changed:
            if isinstance(error, Unsubscribed):
                self.through = self.position
                self._messages.clear()
            elif self.is_live:
                self.through = max(self.through, self._cursor())
            self.is_live, self.end = False, error
            self._attend(self)
            return self._announce()

    def disown(self, error: Unsubscribed) -> None:
        """`finish` in a forked child, which has none of the threads and loops that were waiting."""
        self._changed = threading.Condition(threading.RLock())
        self.on_change = None
        self.finish(error)

    def take(self, timeout: float | None = 0) -> Stored | None:
        """The next message, or None if `timeout` passes first. Raises its `end`."""
        with self._changed:
            if not self._messages and timeout != 0:
                self._changed.wait_for(self.is_ready, timeout)
            if not self._messages:
                if self.end:
                    raise type(self.end)(*self.end.args)
                return None
            message = self._messages.popleft()
            self._size -= message.size
            self._ask_if_low()
            return message

    def is_ready(self) -> bool:
        return bool(self._messages or self.end)

    async def ready(self) -> None:
        waiter = asyncio.get_running_loop().create_future()
        with self._changed:
            if self.is_ready():
                return
            self._waiters.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            with self._changed, suppress(ValueError):
                self._waiters.remove(waiter)
            raise

    @property
    def position(self) -> int:
        """The position up to which everything has been taken."""
        with self._changed:
            if self._messages:
                return self._messages[0].position - 1
            return max(self.through, self._cursor()) if self.is_live else self.through

    def _ask_if_low(self) -> None:
        if not (self.is_live or self._has_asked or self.end):
            count, size = self.room
            if 2 * count >= self._settings.buffer and 2 * size >= self._settings.buffer_size:
                self._has_asked = True
                self._attend(self)

    def _announce(self) -> list[Outcome]:
        self._changed.notify_all()
        if self.on_change:
            self.on_change()
        waiters, self._waiters = self._waiters, []
        return [(waiter, None, None) for waiter in waiters]
