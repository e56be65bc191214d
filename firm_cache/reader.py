"""Reads: from this process's layer if there is one, then from a database. They never write."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from firm_cache.batches import batches
from firm_cache.errors import UnreadableEntry
from firm_cache.local import Local, Ticket
from firm_cache.model.coder import Coder
from firm_cache.model.entry import Hit
from firm_cache.model.space import Address, Space
from firm_cache.shard import Shard
from firm_cache.shards import Shards
from firm_cache.store import read
from firm_core.annotations import Shape
from firm_core.events import Events

#: In place of a value, because None is one.
MISS: Any = object()


class Reader:
    def __init__(
        self, space: Space, shards: Shards, coder: Coder, local: Local | None, events: Events
    ) -> None:
        self.hits = self.misses = 0
        self._space = space
        self._shards = shards
        self._coder = coder
        self._local = local
        self._events = events

    def get(self, key: str, default: Any) -> Any:
        if self._local and (value := self.recall(key)) is not MISS:
            return value
        space, ticket = self._space, self.ticket()
        address = space.address(key)
        hit = self._shards.of(address).peek(lambda tx: read.one(tx, space, address))
        if hit and (value := self.accept(key, address, hit, ticket)) is not MISS:
            return value
        self.misses += 1
        return default

    def get_many(self, keys: Iterable[str]) -> dict[str, Any]:
        wanted = self._space.addresses(keys)
        values = {key: self.recall(key) for key in wanted.values()}
        ticket = self.ticket()
        unknown = [address for address, key in wanted.items() if values[key] is MISS]
        for shard, addresses in self._shards.split(unknown).items():
            for address, hit in self._hits(shard, addresses):
                values[wanted[address]] = self.accept(wanted[address], address, hit, ticket)
        found = {key: value for key, value in values.items() if value is not MISS}
        self.misses += len(values) - len(found)
        return found

    def recall(self, key: str, shape: Shape | None = None) -> Any:
        """The value from this process's layer, or `MISS`."""
        if self._local and type(key) is str and (frame := self._local.get(key)):
            try:
                value = self._coder.load(frame, shape)
            except Exception:  # the read from the database that follows reports it
                return MISS
            self.hits += 1
            return value
        return MISS

    def ticket(self) -> Ticket | None:
        """Take one before each read from a database."""
        return self._local.ticket() if self._local else None

    def accept(
        self,
        key: str,
        address: Address,
        hit: Hit,
        ticket: Ticket | None,
        shape: Shape | None = None,
    ) -> Any:
        """The value of a hit. One that cannot be decoded is reported, and is `MISS`."""
        stored, left, tagged = hit
        try:
            frame = self._coder.unpack(address, stored)
            value = self._coder.load(frame, shape)
        except Exception as error:
            self.report_unreadable(key, error)
            return MISS
        if ticket and self._local:
            self._local.keep(key, frame, ticket, left / 1e6, tagged=tagged)
        self.hits += 1
        return value

    def report_unreadable(self, key: str, cause: Exception) -> None:
        # A library's message may quote the value.
        reason = cause if isinstance(cause, UnreadableEntry) else type(cause).__name__
        error = UnreadableEntry(f"An entry in {self._space.name!r} cannot be decoded: {reason}")
        error.key, error.__cause__ = key, cause
        self._events.error("A read counts as a miss", error, then_quiet=30)

    def _hits(self, shard: Shard, addresses: list[Address]) -> Iterable[tuple[Address, Hit]]:
        for some in batches(addresses):
            found = shard.peek(partial(read.small_ones, space=self._space, addresses=some))
            if found is None:
                return
            small, sizes = found
            yield from small.items()
            for few in batches(sizes, sizes.__getitem__):
                large = shard.peek(partial(read.many, space=self._space, addresses=few))
                yield from (large or {}).items()
