"""Keeps one database's share of a namespace within its limits."""

from collections.abc import Callable
from functools import partial
from math import inf

from firm_cache.model.sampling import SAMPLE_SIZE
from firm_cache.model.space import Space
from firm_cache.settings import Settings
from firm_cache.store import evict, tags
from firm_core.database import Database
from firm_core.events import Events
from firm_core.statements import Params
from firm_core.upkeep import Upkeep

#: A round is due at once when this share of a limit has been written, or this many invalidations,
#: each of which slows the reads of its tag until it is merged.
_URGENT_SHARE, _URGENT_INVALIDATIONS = 0.01, 200
#: Otherwise it follows a write after a time that grows with the cost of the sample.
_SOONEST, _LATEST = 1, 15


class Evictor:
    def __init__(
        self, database: Database, space: Space, settings: Settings, events: Events
    ) -> None:
        self.upkeep = Upkeep("evictor", self.trim, events, settings.timeout)
        self._read = partial(database.read, within=settings.timeout)
        self._write = partial(database.write, within=settings.timeout)
        self._space = space
        self._settings = settings

    def wrote(self, entries: int = 0, size: int = 0, *, invalidations: int = 0) -> None:
        settings = self._settings
        if settings.evict:
            share = max(size / (settings.max_size or inf), entries / (settings.max_entries or inf))
            self.upkeep.wrote(share / _URGENT_SHARE + invalidations / _URGENT_INVALIDATIONS)

    def trim(self, goes_on: Callable[[], bool] = lambda: True) -> int:
        """One whole round. Returns how many entries it evicted."""
        space, settings = self._space, self._settings
        ours = {"namespace": space.name, "max_age": space.max_age}
        evicted = self._delete(evict.ENDED, {}, goes_on) + self._delete(evict.AGED, ours, goes_on)
        while (settings.max_size or settings.max_entries) and goes_on():
            sample = self._read(partial(evict.sample, space=space))
            cost = min(1, sample.entries / SAMPLE_SIZE)
            self.upkeep.delay = _SOONEST + (_LATEST - _SOONEST) * cost
            if not (cut := sample.cut(settings.max_size, settings.max_entries)):
                break
            position = dict(zip(("written_at", "version"), cut.position, strict=True))
            evicted += (count := self._delete(evict.OLDEST, ours | position, goes_on))
            if cut.is_last or not count:
                break
        if other := self._read(tags.some_namespace):
            for namespace in {space.name, other}:
                self._tidy_tags(namespace, goes_on)
        return evicted

    def _delete(self, rule: evict.Rule, params: Params, goes_on: Callable[[], bool]) -> int:
        evicted = 0
        while goes_on() and (batch := self._read(partial(rule.next_batch, params=params))):
            sizes = self._write(partial(rule.delete, params=params, limit=len(batch)))
            evicted += sum(map(bool, sizes))
            if not sizes:  # the rest are locked
                break
        return evicted

    def _tidy_tags(self, name: str, goes_on: Callable[[], bool]) -> None:
        while goes_on() and (found := self._read(partial(tags.unmerged, namespace=name))):
            if not self._write(partial(tags.merge, namespace=name, tags=found)):
                break
        while goes_on() and (before := self._read(partial(tags.prunable_before, namespace=name))):
            if not self._write(partial(tags.prune, namespace=name, before=before)):
                break
