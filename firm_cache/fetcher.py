"""`fetch` and `afetch`, which take a flight through its steps."""

import asyncio
import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from firm_cache.flight import COMPUTE, WAIT, Flight
from firm_cache.model.absent import FAILED, MISS, Absent
from firm_cache.model.coder import Coder
from firm_cache.model.space import Space
from firm_cache.model.terms import Terms
from firm_cache.reader import Reader
from firm_cache.shards import Shards
from firm_core.annotations import Shape
from firm_core.errors import ConfigurationError
from firm_core.events import Events


@dataclass(frozen=True)
class Fetcher:
    """What the flights of one cache work with."""

    space: Space
    shards: Shards
    coder: Coder
    reader: Reader
    events: Events
    timeout: float

    def fetch(
        self, key: str, compute: Callable[[], Any], terms: Terms, shape: Shape | None = None
    ) -> Any:
        value = self.reader.find(key, shape)
        if type(value) is not Absent:
            return value
        flight = Flight(self, key, terms, shape, is_alone=value is FAILED)
        try:
            while (step := flight.step()) is WAIT:
                time.sleep(flight.pause())
            if step is not COMPUTE:
                return step
            with flight.computing():
                value = compute()
                if inspect.iscoroutine(value):
                    value.close()
                    raise ConfigurationError("compute is async, so use `await cache.afetch(...)`.")
                flight.land(value)
        except BaseException:
            flight.abandon()
            raise
        return value

    async def afetch(
        self, key: str, compute: Callable[[], Any], terms: Terms, shape: Shape | None = None
    ) -> Any:
        if (value := self.reader.recall(key, shape)) is not MISS:
            return value
        offload = self.shards.of(self.space.address(key)).offload
        value = await offload(self.reader.read, key, shape)
        if type(value) is not Absent:
            return value
        flight = Flight(self, key, terms, shape, is_alone=value is FAILED)
        try:
            while (step := await offload(flight.step)) is WAIT:
                await asyncio.sleep(flight.pause())
            if step is not COMPUTE:
                return step
            with flight.computing():
                value = compute()
                value = await value if inspect.isawaitable(value) else value
                await offload(flight.land, value)
        except BaseException:
            with suppress(RuntimeError):  # the interpreter is exiting, and the lease will run out
                offload.submit(flight.abandon)
            raise
        return value
