"""The one object that an application holds."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from itertools import cycle
from typing import Any, Unpack, overload

from firm_cache.errors import NotACounter
from firm_cache.fetcher import Fetcher
from firm_cache.gatherer import Gatherer
from firm_cache.local import Local
from firm_cache.memoize import Memo, Memoized
from firm_cache.model.absent import MISS, Absent
from firm_cache.model.coder import Coder
from firm_cache.model.space import Space
from firm_cache.model.stats import Stats
from firm_cache.model.terms import Expiry, FetchOptions, Options, read_terms
from firm_cache.reader import Reader
from firm_cache.settings import Settings
from firm_cache.shard import Shard
from firm_cache.shards import Shards
from firm_cache.store import evict
from firm_cache.twins import twin
from firm_cache.writer import Items, Writer
from firm_core import settings as settings_reader
from firm_core.borrowed import Conn
from firm_core.connector import Target
from firm_core.database import Database
from firm_core.errors import ConfigurationError
from firm_core.events import Events
from firm_core.frameworks import INSTANCES
from firm_core.quantities import Duration, from_moment
from firm_core.urls import Location

_PARAMETERS = ("database", "namespace", "coder", "shards", "on_error")


class Cache:
    """A cache in your own database. Thread-safe, safe across a fork, and unconnected until used.

    `database` is a URL or an `Engine`. Without one it is `FIRM_DATABASE_URL`, then `DATABASE_URL`,
    then `sqlite:///firm.db`. A read that fails is a miss and goes to `on_error`; a write raises.
    """

    def __init__(
        self,
        database: Target = None,
        *,
        namespace: str = "default",
        coder: str = "json",
        shards: Mapping[str, Target] | None = None,
        on_error: Callable[[BaseException], object] | None = None,
        **settings: object,
    ) -> None:
        self.settings = chosen = settings_reader.read(Settings, settings, beside=_PARAMETERS)
        self._events = events = Events("firm.cache", {}, on_error)
        self._space = space = Space(namespace, chosen.max_age)
        self._shards = Shards(database, shards, lambda one: Shard(one, space, chosen, events))
        parts = (space, self._shards, Coder(coder, chosen))
        local = Local(chosen.local_size, chosen.local_ttl) if chosen.local_size else None
        self._reader = Reader(*parts, local, events)
        self._gatherers = {one: Gatherer(self._reader, one.offload) for one in self._shards.all}
        self._find = self._reader.find if local else self._reader.read
        self._writer = Writer(*parts, local, self._reader)
        self._fetcher = Fetcher(*parts, self._reader, events, chosen.fetch_timeout)
        self._memos: dict[str, Memo] = {}
        settings_reader.report_strays(Settings, events.log)
        INSTANCES.add(self)

    @property
    def _databases(self) -> list[Database]:
        return [shard.database for shard in self._shards.all]

    @property
    def namespace(self) -> str:
        return self._space.name

    def _move_to(self, *targets: Target | Location) -> None:
        """One for each shard, or one for all."""
        for shard, target in zip(self._shards.all, cycle(targets)):
            shard.move_to(target)
        self._reader.forget()

    def __repr__(self) -> str:
        where = ", ".join(database.connector.shown for database in self._databases)
        return f"<Cache {self._space.name!r} on {where}>"

    # Reading

    def get(self, key: str, default: Any = None) -> Any:
        """The value, or `default`. An expired or invalidated entry is never returned."""
        value = self._find(key)
        return default if type(value) is Absent else value

    async def aget(self, key: str, default: Any = None) -> Any:
        """`get`, without blocking the event loop."""
        if (value := self._reader.recall(key)) is MISS:
            address = self._space.address(key)
            value = await self._gatherers[self._shards.of(address)].get(address, key)
        return default if type(value) is Absent else value

    def get_many(self, keys: Iterable[str]) -> dict[str, Any]:
        """The keys that have a value, with their values, in the order given."""
        return self._reader.get_many(keys)

    async def aget_many(self, keys: Iterable[str]) -> dict[str, Any]:
        """`get_many`, without blocking the event loop."""
        return await self._shards.all[0].offload(self._reader.get_many, keys)

    def fetch[T](self, key: str, compute: Callable[[], T], **options: Unpack[FetchOptions]) -> T:
        """The value, from `compute()` if there is none. One caller computes, across processes.

        The others wait for it, or get the old value if that expired less than `stale` ago.
        """
        terms = read_terms(self._space, options, FetchOptions)
        value: T = self._fetcher.fetch(key, _checked(compute), terms)
        return value

    async def afetch[T](
        self, key: str, compute: Callable[[], Awaitable[T]], **options: Unpack[FetchOptions]
    ) -> T:
        """`fetch`, without blocking the event loop. `compute` is called on it, and awaited."""
        terms = read_terms(self._space, options, FetchOptions)
        value: T = await self._fetcher.afetch(key, _checked(compute), terms)
        return value

    @overload
    def memoize[**P, T](self, function: Callable[P, T], /) -> Memoized[P, T]: ...
    @overload
    def memoize[**P, T](
        self,
        /,
        *,
        ttl: Duration | None = None,
        expires_at: datetime | None = None,
        stale: Duration | None = None,
        tags: str | Iterable[str] | Callable[..., str | Iterable[str]] | None = None,
        key: Callable[..., object] | None = None,
        name: str | None = None,
    ) -> Callable[[Callable[P, T]], Memoized[P, T]]: ...
    def memoize(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        key: Callable[..., object] | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Any:
        """Decorate a `def` or `async def`, so that each call is a `fetch` under its arguments.

        `key` and `tags` may be functions of the same arguments. `name` replaces `module.function`.
        """
        if function is None:
            return partial(self.memoize, key=key, name=name, **options)
        memo = Memo(self._fetcher, function, name, key, options)
        if memo.name in self._memos and not memo.may_replace(self._memos[memo.name]):
            raise ConfigurationError(
                f"Two memoized functions have the name {memo.name!r}, and would get each other's "
                "results. Give each its own with name=."
            )
        self._memos[memo.name] = memo
        return memo.wrapper()

    # Writing. With `conn`, a write commits or rolls back with that transaction.

    def set(
        self, key: str, value: object, *, conn: Conn = None, **options: Unpack[Options]
    ) -> None:
        """Store `value` in place of the old one, its expiry and its tags. It is young again."""
        self._writer.set(key, value, read_terms(self._space, options, Options), conn)

    def set_many(self, items: Items, *, conn: Conn = None, **options: Unpack[Options]) -> None:
        """`set` each of a dict, or of pairs. Nothing is written until all have been checked."""
        self._writer.set_many(items, read_terms(self._space, options, Options), conn)

    def add(self, key: str, value: object, **options: Unpack[Options]) -> bool:
        """`set`, unless the key has a value. Of any number of callers, one gets True."""
        return self._writer.add(key, value, read_terms(self._space, options, Options))

    def increment(
        self, key: str, by: int = 1, *, existing: bool = False, **options: Unpack[Options]
    ) -> int:
        """Add to a counter atomically, and return it. The options apply if it starts anew, at 0.

        With `existing`, a key that has no value raises `KeyError`.
        """
        terms = read_terms(self._space, options, Options)
        return self._writer.increment(key, _whole(by), None if existing else terms)

    def decrement(
        self, key: str, by: int = 1, *, existing: bool = False, **options: Unpack[Options]
    ) -> int:
        """`increment`, downwards. It goes below zero."""
        return self.increment(key, -_whole(by), existing=existing, **options)

    def touch(self, key: str, **expiry: Unpack[Expiry]) -> bool:
        """Give a value a new expiry, or none, and make it young. Returns whether there was one."""
        return self._writer.touch(key, read_terms(self._space, expiry, Expiry))

    def delete(self, key: str, *, conn: Conn = None) -> bool:
        """Returns whether there was a value. A `fetch` that is computing will not store its own."""
        return bool(self._writer.delete_many([key], conn))

    def delete_many(self, keys: Iterable[str], *, conn: Conn = None) -> int:
        """`delete` each, and count those that had a value."""
        return self._writer.delete_many(keys, conn)

    def invalidate(self, *tags: str | Iterable[str], conn: Conn = None) -> None:
        """End the entries that have any of these tags, and those that are being computed."""
        self._writer.invalidate([tag for some in tags for tag in self._space.tags(some)], conn)

    # Looking after it

    def clear(self) -> int:
        """Delete every entry of this namespace, and count them."""
        return self._writer.clear()

    def trim(self) -> int:
        """Evict now what has ended or is past the limits, and count it."""
        return sum(self._shards.each(lambda shard: shard.evictor.trim()))

    def stats(self) -> Stats:
        """The size of this namespace, at a cost that does not grow with it."""
        shards, space = self._shards, self._space
        samples = shards.each(lambda shard: shard.read(partial(evict.sample, space=space)))
        firsts = shards.each(lambda shard: shard.read(partial(evict.first_written, space=space)))
        return Stats(
            namespace=space.name,
            entries=round(sum(sample.entries for sample in samples)),
            size=round(sum(sample.size for sample in samples)),
            is_estimate=not all(sample.is_exact for sample in samples),
            oldest=min((from_moment(first) for first in firsts if first), default=None),
            hits=self._reader.hits,
            misses=self._reader.misses,
        )

    def migrate(self) -> list[str]:
        """Create or update the tables, and return the revisions applied. Safe to run at once."""
        applied = self._shards.each(lambda shard: shard.database.migrate())
        return sorted({revision for some in applied for revision in some})

    def close(self) -> None:
        """Finish evicting, then close the idle connections. An engine of yours is left as it is."""
        self._shards.each(Shard.close)

    aset = twin(set)
    aset_many = twin(set_many)
    aadd = twin(add)
    aincrement = twin(increment)
    adecrement = twin(decrement)
    atouch = twin(touch)
    adelete = twin(delete)
    adelete_many = twin(delete_many)
    ainvalidate = twin(invalidate)
    aclear = twin(clear)
    atrim = twin(trim)
    astats = twin(stats)
    amigrate = twin(migrate)


def _checked[T](compute: T) -> T:
    if not callable(compute):
        raise ConfigurationError(
            f"compute must be a function, not a {type(compute).__name__}: write `lambda: ...`."
        )
    return compute


def _whole(by: int) -> int:
    if not isinstance(by, int) or isinstance(by, bool):
        raise NotACounter(f"A counter changes by an int, not by a {type(by).__name__}.")
    return int(by)
