"""What has arrived for this process's channels, and their groups. Any thread or loop may use it."""

import asyncio
import threading
from collections import deque
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from firm_core.offloading import settle


@dataclass(slots=True)
class Letter:
    body: dict[str, Any]
    #: Whether the channel's shared count has it, as it has what `send` was given.
    is_counted: bool = False
    #: What a receiver must win first, where several processes read the channel.
    ticket: str | None = None
    arrived: float = field(default_factory=monotonic)


class Mailboxes:
    def __init__(self, expiry: float, group_expiry: float) -> None:
        self._expiry = expiry
        self._group_expiry = group_expiry
        self._lock = threading.Lock()
        self._letters: dict[str, deque[Letter]] = {}
        self._waiters: dict[str, set[asyncio.Future[None]]] = {}
        #: For each group, when each of its channels joined.
        self._groups: dict[str, dict[str, float]] = {}
        self._swept = monotonic()

    def put(self, channel: str, letter: Letter, capacity: float) -> None:
        with self._lock:
            self._sweep()
            if len(letters := self._letters.setdefault(channel, deque())) < capacity:
                letters.append(letter)
            waiters = self._waiters.pop(channel, ())
        settle([(waiter, None, None) for waiter in waiters])

    async def first(self, channel: str) -> Letter:
        """It stays there until `take`, so a receiver that is cancelled loses nothing."""
        while True:
            with self._lock:
                if self._drop_expired(channel):
                    self._leave_groups({channel})
                if letters := self._letters.get(channel):
                    return letters[0]
                waiter = asyncio.get_running_loop().create_future()
                self._waiters.setdefault(channel, set()).add(waiter)
            try:
                await waiter
            finally:
                with self._lock:
                    (waiters := self._waiters.get(channel, set())).discard(waiter)
                    if not waiters:
                        self._waiters.pop(channel, None)

    def take(self, channel: str, letter: Letter) -> bool:
        """False if another receiver was quicker."""
        with self._lock:
            if not (letters := self._letters.get(channel)) or letters[0] is not letter:
                return False
            letters.popleft()
            if not letters:
                del self._letters[channel]
            return True

    def join(self, group: str, channel: str) -> None:
        with self._lock:
            self._sweep()
            self._groups.setdefault(group, {})[channel] = monotonic()

    def leave(self, group: str, channel: str) -> None:
        with self._lock:
            (members := self._groups.get(group, {})).pop(channel, None)
            if not members:
                self._groups.pop(group, None)

    def members(self, group: str) -> list[str]:
        with self._lock:
            self._sweep()
            oldest = monotonic() - self._group_expiry
            return [name for name, at in self._groups.get(group, {}).items() if at > oldest]

    def clear(self) -> None:
        with self._lock:
            self._letters.clear()
            self._groups.clear()

    def _sweep(self) -> None:
        """A channel that lets a letter expire has no consumer any more."""
        if monotonic() - self._swept > self._expiry / 4:
            self._swept = monotonic()
            self._leave_groups({name for name in list(self._letters) if self._drop_expired(name)})

    def _drop_expired(self, channel: str) -> bool:
        letters, oldest = self._letters.get(channel), monotonic() - self._expiry
        if not letters or letters[0].arrived > oldest:
            return False
        while letters and letters[0].arrived <= oldest:
            letters.popleft()
        if not letters:
            del self._letters[channel]
        return True

    def _leave_groups(self, channels: set[str]) -> None:
        oldest = monotonic() - self._group_expiry
        self._groups = {
            group: kept
            for group, members in self._groups.items()
            if (kept := {c: at for c, at in members.items() if at > oldest and c not in channels})
        }
