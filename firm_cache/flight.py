"""One call of `fetch`: find the value, or wait for whoever computes it, or compute it."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from firm_cache.errors import ValueTooLarge
from firm_cache.local import Ticket
from firm_cache.model import entry
from firm_cache.model.absent import MISS
from firm_cache.model.entry import Sighting, Stamp
from firm_cache.model.terms import Terms
from firm_cache.reader import computing
from firm_cache.store import lease, read, tags, write
from firm_core import keys
from firm_core.annotations import Shape
from firm_core.database import Work
from firm_core.errors import UnstorableValue
lazy from firm_cache.fetcher import Fetcher

_FIRST_PAUSE, _LONGEST_PAUSE = 0.004, 0.1

WAIT = sentinel("WAIT")
COMPUTE = sentinel("COMPUTE")


@dataclass(frozen=True)
class _Outset:
    """How things stood before the computation read any data. A change since then voids it."""

    version: str
    stamp: Stamp
    monotonic: float


class Flight:
    def __init__(
        self, fetcher: Fetcher, key: str, terms: Terms, shape: Shape | None, *, is_alone: bool
    ) -> None:
        self._address = fetcher.space.address(key)
        self._shard = fetcher.shards.of(self._address)
        self._fetcher = fetcher
        self._space = fetcher.space
        self._key = key
        self._terms = terms
        self._shape = shape
        self._deadline = time.monotonic() + fetcher.timeout
        self._pause = _FIRST_PAUSE
        #: Whether it does without the database: that has failed, or the caller has gone.
        self._is_alone = is_alone
        #: Of the lease that it has, or has asked for.
        self._token: str | None = None
        self._outset: _Outset | None = None
        self._ticket: Ticket | None = None
        self._stepping = threading.Lock()  # a cancelled task's step goes on, on its thread

    def step(self) -> Any:
        """The value, or `WAIT` before the next step, or `COMPUTE`."""
        with self._stepping:
            seen = None if self._is_alone else self._look()
            if seen and not seen.lease:
                if (value := self._usable(seen)) is not MISS:
                    return value
                seen = self._try_for_lease(seen)
            if seen is None:
                return COMPUTE
            if not self._token:
                if (value := self._usable(seen)) is not MISS:
                    return value
                is_free = seen.lease == lease.OPEN or seen.lease in computing.get() - {None}
                if not is_free and time.monotonic() < self._deadline:
                    return WAIT
            self._set_out(seen)
            return COMPUTE

    def pause(self) -> float:
        self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
        return random.uniform(self._pause / 2, self._pause)

    @contextmanager
    def computing(self) -> Iterator[None]:
        token, renewer = self._token, self._shard.renewer
        outer = computing.set(computing.get() | {token})
        try:
            with renewer.renewing(self._address[0], token) if token else nullcontext():
                yield
        finally:
            with suppress(ValueError):  # an abandoned coroutine is closed in another context
                computing.reset(outer)

    def land(self, value: object) -> None:
        """Store the value, unless the key has been written or deleted since we set out."""
        try:
            packed = self._fetcher.coder.pack(self._address, value, self._shape)
        except ValueTooLarge as error:  # it depends on the data, so it must not break the caller
            self._fetcher.events.error("A computed value was not cached", error, then_quiet=30)
            self._hand_over(lease.open_to_all)
            return
        except UnstorableValue as error:
            error.add_note('It was computed for a cache. Return plain data, or use coder="pickle".')
            raise
        if outset := self._outset:
            # In whole milliseconds, so that it is never ahead of SQLite's clock.
            now = outset.stamp.at + 1000 * int(1000 * (time.monotonic() - outset.monotonic))
            new = entry.filled(self._space, self._address, packed, self._terms, outset.stamp, now)
            if self._attempt(partial(write.replace, version=outset.version, new=new)):
                self._shard.evictor.wrote(1, new.size)

    def abandon(self) -> None:
        """Let the next caller compute."""
        with self._stepping:
            self._is_alone = True
            self._hand_over(lease.release)

    def _look(self) -> Sighting | None:
        self._ticket = self._fetcher.reader.ticket()
        return self._shard.peek(
            lambda tx: read.look(tx, self._space, self._address, stale=self._terms.stale)
        )

    def _usable(self, seen: Sighting) -> Any:
        """The value if it is fresh, or is stale while another computes. Otherwise `MISS`."""
        if not (seen.hit and (seen.is_fresh or seen.lease not in (None, lease.OPEN))):
            return MISS
        stored, left, tagged = seen.hit
        hit = (stored, left - self._terms.stale, tagged)
        # If it cannot be decoded, the read before our first step has said so.
        return self._fetcher.reader.accept(
            self._key, self._address, hit, self._ticket, self._shape, reports=False
        )

    def _try_for_lease(self, free: Sighting) -> Sighting | None:
        """What is there afterwards. None if that cannot be read, or is locked with no lease."""
        token = self._token = keys.new_key()
        asked = self._attempt(
            lambda tx: lease.try_to_take(tx, self._space, self._address, free, token)
        )
        seen = self._look()
        if not seen or seen.lease != token:
            self._token = None
        return seen if asked or (seen and (seen.lease or seen.is_fresh)) else None

    def _set_out(self, seen: Sighting) -> None:
        stamp: Stamp | None = Stamp(seen.stamp.at)
        if self._terms.tags:
            stamp = self._shard.peek(partial(tags.stamp, space=self._space, tags=self._terms.tags))
        if stamp and seen.version and not seen.is_vacant:
            self._outset = _Outset(seen.version, stamp, time.monotonic())

    def _hand_over(self, how: Callable[..., None]) -> None:
        if self._token:
            self._attempt(partial(how, key_hash=self._address[0], token=self._token))
            self._shard.evictor.wrote()  # it may have left an empty row

    def _attempt(self, work: Work[None]) -> bool:
        return self._shard.attempt(work, self._address[0])
