"""The optional layer of recent reads inside one process."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterable

from firm_core import forking

_OVERHEAD = 300  # what Python itself takes for an entry

#: When a read began, and how many changes this process had made by then.
Ticket = tuple[float, int]


class Local:
    """It holds frames, so each hit is a copy of its own that the caller may change."""

    def __init__(self, max_size: int, ttl: float) -> None:
        self._max_size = max_size
        self._ttl = ttl
        self._changes = 0
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._frames: OrderedDict[str, tuple[bytes, float, int]] = OrderedDict()
        self._tagged: set[str] = set()
        self._size = 0

    def get(self, key: str) -> bytes | None:
        held = self._frames.get(key)
        return held[0] if held and time.monotonic() < held[1] else None

    def ticket(self) -> Ticket:
        return time.monotonic(), self._changes

    def keep(self, key: str, frame: bytes, ticket: Ticket, left: float, *, tagged: bool) -> None:
        """Remember a read, unless a change has overtaken it. The entry expires after `left`."""
        began, changes = ticket
        size = _OVERHEAD + len(key) + len(frame)
        with self._lock:
            if changes != self._changes or size > self._max_size:
                return
            self._remove(key)
            self._frames[key] = (frame, began + min(self._ttl, left), size)
            self._size += size
            if tagged:
                self._tagged.add(key)
            while self._size > self._max_size:
                self._remove(next(iter(self._frames)))

    def forget(self, keys: Iterable[str]) -> None:
        with self._lock:
            self._changes += 1
            for key in list(keys):
                self._remove(key)

    def forget_tagged(self) -> None:
        self.forget(self._tagged)

    def forget_all(self) -> None:
        self.forget(self._frames)

    def _remove(self, key: str) -> None:
        if held := self._frames.pop(key, None):
            self._size -= held[2]
            self._tagged.discard(key)
