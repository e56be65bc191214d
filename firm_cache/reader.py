"""Reads: from this process's layer if there is one, then from a database. They never write."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from firm_cache.errors import UnreadableEntry
from firm_cache.local import Local, Ticket
from firm_cache.model.absent import FAILED, MISS, Absent
from firm_cache.model.coder import Coder
from firm_cache.model.entry import Hit
from firm_cache.model.space import Address, Space
from firm_cache.shard import Shard
from firm_cache.shards import Shards
from firm_cache.store import read
from firm_core.annotations import Shape
from firm_core.batches import batches
from firm_core.events import Events

#: The leases of the computations that this code runs inside of. None stands for one without.
computing: ContextVar[frozenset[str | None]] = ContextVar("firm_cache", default=frozenset())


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
        self._expects_tags = False

    def find(self, key: str, shape: Shape | None = None) -> Any:
        """The value, or an `Absent`."""
        value = self.recall(key, shape)
        return self.read(key, shape) if value is MISS else value

    def read(self, key: str, shape: Shape | None = None) -> Any:
        """`find`, from the database."""
        address = self._space.address(key)
        shard = self._shards.only or self._shards.of(address)
        # The quick way tells nothing of tags, or of the time left, which the local layer needs.
        stored = read.ASK_IN_FULL if self._local or self._expects_tags else shard.peek_at(address)
        if stored is None:
            value: Any = MISS
        elif stored is FAILED:
            value = FAILED
        elif not stored:
            value = self._read_in_full(key, address, shard, shape)
        else:
            try:
                value = self._coder.decode(address, stored, shape)  # type: ignore[arg-type]
            except Exception as error:
                value = self.unreadable(key, error)
        if type(value) is Absent:
            self.misses += 1
        else:
            self.hits += 1
        return value

    def _read_in_full(self, key: str, address: Address, shard: Shard, shape: Shape | None) -> Any:
        ticket = self.ticket()
        hits = shard.peek(partial(read.one, space=self._space, address=address))
        if not hits:
            return FAILED if hits is None else MISS
        self._expects_tags = hits[address][2]
        return self.accept(key, address, hits[address], ticket, shape)

    def get_many(self, keys: Iterable[str]) -> dict[str, Any]:
        wanted = self._space.addresses(keys)
        values = {key: self.recall(key) for key in wanted.values()}
        unknown = [(address, key) for address, key in wanted.items() if values[key] is MISS]
        values.update(zip((key for _, key in unknown), self.read_each(unknown), strict=True))
        return {key: value for key, value in values.items() if value is not MISS}

    def read_each(self, wanted: Sequence[tuple[Address, str]]) -> list[Any]:
        """A value or `MISS` for each. A key that comes twice gets two copies."""
        values: list[Any] = [MISS] * len(wanted)
        places = defaultdict(list)
        for place, (address, _) in enumerate(wanted):
            places[address].append(place)
        ticket = self.ticket()
        for shard, addresses in self._shards.split(places).items():
            for address, hit in self._hits(shard, addresses):
                for place in places[address]:
                    values[place] = self.accept(wanted[place][1], address, hit, ticket)
        self.misses += (misses := sum(value is MISS for value in values))
        self.hits += len(values) - misses
        return values

    def recall(self, key: str, shape: Shape | None = None) -> Any:
        """The value from this process's layer, or `MISS`."""
        # A computation would store what it made of an old value, for everybody and for long.
        if not self._local or type(key) is not str or computing.get():
            return MISS
        if frame := self._local.get(key):
            try:
                value = self._coder.load(frame, shape)
            except Exception:  # the read from the database that follows reports it
                return MISS
            self.hits += 1
            return value
        return MISS

    def forget(self) -> None:
        if self._local:
            self._local.forget_all()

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
        *,
        reports: bool = True,
    ) -> Any:
        """The value of a hit, or `MISS` if it cannot be decoded."""
        stored, left, tagged = hit
        try:
            frame = self._coder.unpack(address, stored)
            value = self._coder.load(frame, shape)
        except Exception as error:
            return self.unreadable(key, error) if reports else MISS
        if ticket and self._local:
            self._local.keep(key, frame, ticket, left / 1e6, tagged=tagged)
        return value

    def unreadable(self, key: str, cause: Exception) -> Any:
        """Report an entry that cannot be decoded, and return `MISS`."""
        # A library's message may quote the value.
        reason = cause if isinstance(cause, UnreadableEntry) else type(cause).__name__
        error = UnreadableEntry(f"An entry in {self._space.name!r} cannot be decoded: {reason}")
        error.key, error.__cause__ = key, cause
        self._events.error("A read counts as a miss", error, then_quiet=30)
        return MISS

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
