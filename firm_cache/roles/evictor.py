"""Keeps one database's share of a namespace within its limits."""

import time
from collections.abc import Callable
from functools import partial

from firm_cache.model.sampling import SAMPLE_SIZE
from firm_cache.model.space import Space
from firm_cache.settings import Settings
from firm_cache.store import evict, tags
from firm_core.chores import Chore, is_exiting
from firm_core.database import Database
from firm_core.events import Events
from firm_core.statements import Params

#: A round is due at once when this share of a limit has been written. Otherwise it follows a write
#: after a time that grows with the cost of the sample.
_URGENT = 0.01
_SOONEST, _LATEST = 1, 15
_POLL = 0.05
#: Each invalidation slows the reads of its tag until it is merged.
_SHARE_OF_AN_INVALIDATION = _URGENT / 200


class Evictor:
    def __init__(
        self, database: Database, space: Space, settings: Settings, events: Events
    ) -> None:
        self._read = partial(database.read, within=settings.timeout)
        self._write = partial(database.write, within=settings.timeout)
        self._space = space
        self._settings = settings
        self._events = events
        self._chore = Chore("evictor", self.tick, daemon=False)
        self._written = 0.0
        self._written_since: float | None = None
        self._delay: float = _SOONEST
        self._closing = False

    def wrote(self, entries: int = 0, size: int = 0, *, invalidations: int = 0) -> None:
        settings = self._settings
        if settings.evict:
            self._written += max(
                size / settings.max_size if settings.max_size else 0,
                entries / settings.max_entries if settings.max_entries else 0,
                invalidations * _SHARE_OF_AN_INVALIDATION,
            )
            self._written_since = self._written_since or time.monotonic()
            self._chore.ask()

    def tick(self) -> float | None:
        """Evict for this process's writes, when that is due or the process is ending."""
        if (since := self._written_since) is None:
            return None
        if not (
            self._is_ending() or self._written >= _URGENT or time.monotonic() > since + self._delay
        ):
            return _POLL
        self._written, self._written_since = 0, None
        deadline = time.monotonic() + self._settings.timeout
        try:
            self.trim(lambda: not self._is_ending() or time.monotonic() < deadline)
        except Exception as error:
            self._events.error("Eviction failed, until the next write", error, then_quiet=30)
        return None if self._closing else _POLL

    def close(self) -> None:
        """Do what is owed, now."""
        self._closing = True
        self._chore.wait(3 * self._settings.timeout)
        self._closing = False

    def trim(self, goes_on: Callable[[], bool] = lambda: True) -> int:
        """One whole round. Returns how many entries it evicted."""
        space, settings = self._space, self._settings
        ours = {"namespace": space.name, "max_age": space.max_age}
        evicted = self._delete(evict.ENDED, {}, goes_on) + self._delete(evict.AGED, ours, goes_on)
        while (settings.max_size or settings.max_entries) and goes_on():
            sample = self._read(partial(evict.sample, space=space))
            self._delay = _SOONEST + (_LATEST - _SOONEST) * min(1, sample.entries / SAMPLE_SIZE)
            if not (cut := sample.cut(settings.max_size, settings.max_entries)):
                break
            position = dict(zip(("written_at", "version"), cut.position, strict=True))
            evicted += (count := self._delete(evict.OLDEST, ours | position, goes_on))
            if cut.is_last or not count:
                break
        self._tidy_tags(goes_on)
        return evicted

    def _is_ending(self) -> bool:
        return self._closing or is_exiting()

    def _delete(self, rule: evict.Rule, params: Params, goes_on: Callable[[], bool]) -> int:
        evicted = 0
        while goes_on() and (batch := self._read(partial(rule.next_batch, params=params))):
            sizes = self._write(partial(rule.delete, params=params, limit=len(batch)))
            evicted += sum(map(bool, sizes))
            if not sizes:  # the rest are locked
                break
        return evicted

    def _tidy_tags(self, goes_on: Callable[[], bool]) -> None:
        space = self._space
        while goes_on() and (found := self._read(partial(tags.unmerged, space=space))):
            if not self._write(partial(tags.merge, space=space, tags=found)):
                break
        while goes_on() and (before := self._read(partial(tags.prunable_before, space=space))):
            if not self._write(partial(tags.prune, space=space, before=before)):
                break
