"""Streams of events, a page at a time, in memory that does not grow with the log."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import Any, Protocol

from firm_audit.model.event import Row
from firm_audit.model.query import Place, Query
from firm_audit.store import read
from firm_core.ahead import ahead
from firm_core.batches import batches
from firm_core.transactions import Transaction

#: Hears how much is done, and how much there is.
Progress = Callable[[int, int], object]

PAGE = 1000
#: With more actions under a prefix, their streams cost more than one filtered walk is likely to.
_MOST_ACTIONS = 100


class _Run(Protocol):
    def __call__[T](self, work: Callable[[Transaction], T], /) -> T: ...


class Reader:
    def __init__(self, run: _Run) -> None:
        self.run = run

    @classmethod
    def within(cls, tx: Transaction) -> Reader:
        return cls(lambda work: work(tx))

    def newest(self, query: Query, limit: int, past: Place | None = None) -> Iterator[Row]:
        return self.in_full(islice(self._by_time(query, past, limit, newest_first=True), limit))

    def oldest_first(self, query: Query) -> Iterator[Row]:
        rows = self._by_time(query, None, PAGE, newest_first=False)
        return self.in_full(chain.from_iterable(ahead(batches(rows, most=PAGE))))

    def by_position(self, after: int, through: int, query: Query | None = None) -> Iterator[Row]:
        """Without their large data."""
        while rows := self.run(
            partial(read.by_position, after=after, through=through, limit=PAGE, query=query)
        ):
            yield from rows
            after = rows[-1].position or through

    def waiting(self, through: int) -> Iterator[Row]:
        after = -(2**63)
        while rows := self.run(partial(read.waiting, after=after, through=through, limit=PAGE)):
            yield from self.in_full(rows)
            after = rows[-1].id

    def in_full(self, rows: Iterable[Row]) -> Iterator[Row]:
        """`rows` with their large data, but for those that have been pruned meanwhile."""
        for batch in batches(rows, attrgetter("size"), PAGE):
            large = [r.id for r in batch if r.size > len(r.data or "") + len(r.context or "")]
            if not large:
                yield from batch
                continue
            found: dict[int, Any] = dict.fromkeys(large) | self.run(
                partial(read.in_full, ids=large)
            )
            yield from filter(None, (found.get(row.id, row) for row in batch))

    def _by_time(
        self, query: Query, past: Place | None, wanted: int, *, newest_first: bool
    ) -> Iterator[Row]:
        queries = self._one_for_each_action(query)
        size = min(wanted, PAGE) // max(len(queries), 1)
        streams = [self._pages(one, past, max(size, 1), newest_first) for one in queries]
        if len(streams) == 1:
            return streams[0]
        return heapq.merge(*streams, key=read.place, reverse=newest_first)

    def _one_for_each_action(self, query: Query) -> list[Query]:
        """No index has a prefix's events in the order of time, but one has each action's."""
        if query.prefix is None or query.equal:
            return [query]
        actions = self.run(partial(read.actions_with, prefix=query.prefix, most=_MOST_ACTIONS + 1))
        return [query] if len(actions) > _MOST_ACTIONS else list(map(query.for_action, actions))

    def _pages(
        self, query: Query, past: Place | None, size: int, newest_first: bool
    ) -> Iterator[Row]:
        while True:
            rows = self.run(
                partial(read.by_time, query=query, past=past, limit=size, newest_first=newest_first)
            )
            yield from rows
            if len(rows) < size:
                return
            past, size = Place(*read.place(rows[-1])), max(size, min(2 * size, PAGE // 10))
