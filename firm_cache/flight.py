"""One call of `fetch`: find the value, or wait for whoever computes it, or compute it."""

import asyncio
import inspect
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from firm_cache.errors import ValueTooLarge
from firm_cache.model import entry
from firm_cache.model.coder import Coder
from firm_cache.model.entry import Sighting, Stamp
from firm_cache.model.space import Space
from firm_cache.model.terms import Terms
from firm_cache.reader import MISS, Reader
from firm_cache.shard import FAILED
from firm_cache.shards import Shards
from firm_cache.store import lease, read, tags, write
from firm_core import keys
from firm_core.annotations import Shape
from firm_core.errors import ConfigurationError
from firm_core.events import Events

_FIRST_PAUSE, _LONGEST_PAUSE = 0.004, 0.1

#: The leases of the computations that this code runs inside of. It must not wait for those.
_inside: ContextVar[frozenset[str]] = ContextVar("firm_cache_leases", default=frozenset())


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
        value = self.reader.get(key, MISS, FAILED, shape)
        if value is not MISS and value is not FAILED:
            return value
        flight = _Flight(self, key, terms, shape)
        while value is MISS and (pause := flight.step()):
            time.sleep(pause)
        if flight.value is not MISS:
            return flight.value
        with flight.computing(on_failure=flight.release):
            value = compute()
            if inspect.iscoroutine(value):
                value.close()
                raise ConfigurationError("compute is async, so use `await cache.afetch(...)`.")
            flight.land(value)
        return value

    async def afetch(
        self, key: str, compute: Callable[[], Any], terms: Terms, shape: Shape | None = None
    ) -> Any:
        if (value := self.reader.recall(key, shape)) is not MISS:
            return value
        flight = _Flight(self, key, terms, shape)
        offload = flight.shard.offload
        value = await offload(self.reader.get, key, MISS, FAILED, shape)
        if value is not MISS and value is not FAILED:
            return value
        while value is MISS and (pause := await offload(flight.step)):
            await asyncio.sleep(pause)
        if flight.value is not MISS:
            return flight.value
        with flight.computing(on_failure=partial(offload.submit, flight.release)):
            value = compute()
            value = await value if inspect.isawaitable(value) else value
            await offload(flight.land, value)
        return value


@dataclass(frozen=True)
class _Outset:
    """How things stood before the computation read any data. A change since then voids it."""

    version: str
    stamp: Stamp
    monotonic: float


class _Flight:
    def __init__(self, fetcher: Fetcher, key: str, terms: Terms, shape: Shape | None) -> None:
        self._address = fetcher.space.address(key)
        self.shard = fetcher.shards.of(self._address)
        self.value = MISS
        self._fetcher = fetcher
        self._space = fetcher.space
        self._key = key
        self._terms = terms
        self._shape = shape
        self._deadline = time.monotonic() + fetcher.timeout
        self._pause = _FIRST_PAUSE
        self._token: str | None = None
        self._outset: _Outset | None = None

    def step(self) -> float | None:
        """How long to wait before the next step. None if there is a `value`, or it is our turn."""
        seen = self._look()
        if seen and not seen.lease:
            seen = self._try_for_lease(seen)
        if seen is None:
            return None
        if self._token or seen.lease in _inside.get() or time.monotonic() >= self._deadline:
            self._set_out(seen)
            return None
        self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
        return random.uniform(self._pause / 2, self._pause)

    @contextmanager
    def computing(self, *, on_failure: Callable[[], None]) -> Iterator[None]:
        token = self._token
        outer = _inside.set(_inside.get() | {token} if token else _inside.get())
        try:
            with self.shard.renewer.renewing(self._address[0], token) if token else nullcontext():
                yield
        except BaseException:
            with suppress(RuntimeError):  # the interpreter is exiting, and the lease will run out
                on_failure()
            raise
        finally:
            with suppress(ValueError):  # an abandoned coroutine is closed in another context
                _inside.reset(outer)

    def land(self, value: object) -> None:
        """Store the value, unless the key has been written or deleted since we set out."""
        try:
            packed = self._fetcher.coder.pack(self._address, value, self._shape)
        except ValueTooLarge as error:  # it depends on the data, so it must not break the caller
            self._fetcher.events.error("A computed value was not cached", error, then_quiet=30)
            self.release()
            return
        if outset := self._outset:
            # In whole milliseconds, so that it is never ahead of SQLite's clock.
            now = outset.stamp.at + 1000 * int(1000 * (time.monotonic() - outset.monotonic))
            new = entry.filled(self._space, self._address, packed, self._terms, outset.stamp, now)
            if self.shard.attempt(partial(write.replace, version=outset.version, new=new)):
                self.shard.evictor.wrote(1, new.size)

    def release(self) -> None:
        """Let the next caller compute."""
        if self._token:
            self.shard.attempt(partial(lease.release, key_hash=self._address[0], token=self._token))
            self.shard.evictor.wrote()  # it may have left an empty row

    def _look(self) -> Sighting | None:
        """None if that settles it: there is a value to return, or the database has failed."""
        reader, address = self._fetcher.reader, self._address
        ticket = reader.ticket()
        seen = self.shard.peek(
            lambda tx: read.look(tx, self._space, address, stale=self._terms.stale)
        )
        if seen is None or seen.hit is None:
            return seen
        if seen.is_fresh or seen.lease not in (None, self._token):
            stored, left, tagged = seen.hit
            hit = (stored, left - self._terms.stale, tagged)
            # If it cannot be decoded, the read before our first step has said so.
            self.value = reader.accept(self._key, address, hit, ticket, self._shape, reports=False)
            if self.value is not MISS:
                return None
        return seen

    def _try_for_lease(self, free: Sighting) -> Sighting | None:
        token = self._token = keys.new_key()
        asked = self.shard.attempt(
            lambda tx: lease.try_to_take(tx, self._space, self._address, free, token)
        )
        seen = self._look()
        if not seen or seen.lease != token:
            self._token = None
        # If the row is locked and nobody computes, we do, and store nothing.
        return seen if asked or (seen and seen.lease) else None

    def _set_out(self, seen: Sighting) -> None:
        stamp: Stamp | None = Stamp(seen.stamp.at)
        if self._terms.tags:
            stamp = self.shard.peek(partial(tags.stamp, space=self._space, tags=self._terms.tags))
        if stamp and seen.version and not seen.is_vacant:
            self._outset = _Outset(seen.version, stamp, time.monotonic())
