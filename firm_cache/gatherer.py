"""Async gets. Those that wait at the same moment share one trip to a thread and the database."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from firm_cache.model.absent import MISS
from firm_cache.model.space import Address
from firm_cache.reader import Reader
from firm_core import forking
from firm_core.offloading import Offloader, settle


class Gatherer:
    """It serves one shard."""

    def __init__(self, reader: Reader, offload: Offloader) -> None:
        self._reader = reader
        self._offload = offload
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._waiting: deque[tuple[Address, str, asyncio.Future[Any]]] = deque()
        self._is_due = False

    def get(self, address: Address, key: str) -> Awaitable[Any]:
        """The value, or an `Absent`."""
        if self._offload.framework:  # each caller may be in a transaction of its own
            return self._offload(self._reader.read, key)
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((address, key, future))
        if not self._is_due:
            self._is_due = True
            try:
                self._offload.submit(self._serve)
            except BaseException:
                self._is_due = False
                raise
        return future

    def _serve(self) -> None:
        self._is_due = False
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self._waiting.popleft())
        values: list[Any] = [MISS] * len(taken)
        error = None
        try:
            if len(taken) == 1:
                values = [self._reader.read(taken[0][1])]
            elif taken:
                values = self._reader.read_each([one[:2] for one in taken])
        except BaseException as raised:
            error = raised
        settle([(one[2], value, error) for one, value in zip(taken, values, strict=True)])
