"""What `subscribe` returns, and the ways to take its messages."""

import asyncio
import weakref
from collections.abc import Awaitable, Generator
from typing import Any, Self

from firm_channel.errors import Unsubscribed
from firm_channel.inbox import Inbox
from firm_channel.model.message import Message
from firm_core.errors import ConfigurationError
from firm_core.offloading import settle
from firm_core.quantities import Duration, seconds

_BETWEEN_YIELDS = 100


def leave(inbox: Inbox) -> None:
    settle(inbox.finish(Unsubscribed("The subscription has been closed.")))


class Subscription:
    """Messages in the order of their positions, each once. Thread-safe."""

    def __init__(self, inbox: Inbox, *, has_callback: bool) -> None:
        self._inbox = inbox
        self._has_callback = has_callback
        self._taken = 0
        if not has_callback:  # nobody could take its messages any more
            weakref.finalize(self, leave, inbox).atexit = False

    @property
    def position(self) -> int:
        """How far it has got. `subscribe(after=position)` goes on with no gap and no double."""
        return self._inbox.position

    @property
    def is_open(self) -> bool:
        """False once it or its channel has been closed, or it has missed messages."""
        return self._inbox.end is None

    def get(self, timeout: Duration | None = None) -> Message:
        """The next message. Raises `TimeoutError`, `MissedMessages` or `Unsubscribed`."""
        wait = self._checked(timeout)
        if (stored := self._inbox.take(wait)) is None:
            raise TimeoutError(f"No message came in {wait:g} s.")
        return stored.opened()

    async def aget(self, timeout: Duration | None = None) -> Message:
        """`get`, without blocking the event loop. Cancelling it loses no message."""
        wait = self._checked(timeout)
        self._taken += 1
        if self._taken % _BETWEEN_YIELDS == 0:  # a long backlog must not keep the loop to itself
            await asyncio.sleep(0)
        if (stored := self._inbox.take()) is None:
            try:
                async with asyncio.timeout(wait):
                    while (stored := self._inbox.take()) is None:
                        await self._inbox.ready()
            except TimeoutError:
                raise TimeoutError(f"No message came in {wait:g} s.") from None
        return stored.opened()

    def unsubscribe(self) -> None:
        """End it, from any thread. A loop over it ends too, and no further callback starts."""
        leave(self._inbox)

    close = unsubscribe

    def _checked(self, timeout: Duration | None) -> float | None:
        if self._has_callback:
            raise ConfigurationError("This subscription's messages go to its callback.")
        return None if timeout is None else min(seconds("timeout", timeout), 10**9)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        try:
            return self.get()
        except Unsubscribed:
            raise StopIteration from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        try:
            return await self.aget()
        except Unsubscribed:
            raise StopAsyncIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.unsubscribe()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.unsubscribe()


class Subscribing:
    """What `asubscribe` returns: await it, or use it in `async with`."""

    def __init__(self, opening: Awaitable[Subscription]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, Subscription]:
        return self._opening.__await__()

    async def __aenter__(self) -> Subscription:
        self._subscription = await self._opening
        return self._subscription

    async def __aexit__(self, *error: object) -> None:
        self._subscription.unsubscribe()
