"""The evictors of a cache's shards, as a process of their own."""

from collections.abc import Mapping
from functools import partial

from firm_cache.roles.evictor import Evictor
from firm_cache.settings import Settings
from firm_core.database import Database
from firm_core.events import Events
from firm_core.roles import RoleLoop
from firm_core.text import counted


class Standalone:
    def __init__(
        self, evictors: Mapping[Database, Evictor], settings: Settings, events: Events
    ) -> None:
        self._databases = list(evictors)
        self._settings = settings
        self._log = events.log
        self._stopped = False
        self._loops = [
            RoleLoop("evictor", partial(self.tick, evictor), events)
            for evictor in evictors.values()
        ]

    def run(self) -> None:
        first, *others = self._loops
        if not others:  # one of several that is down must not keep the rest from being served
            self._databases[0].check()
        settings = self._settings
        limits = (settings.max_age, settings.max_size, settings.max_entries)
        self._log.info("The evictor serves max_age=%s, max_size=%s, max_entries=%s", *limits)
        for loop in others:
            loop.start()
        first.run()
        for loop in others:
            loop.join()

    def stop(self) -> None:
        self._stopped = True
        for loop in self._loops:
            loop.stop()

    def tick(self, evictor: Evictor) -> float:
        if evicted := evictor.trim(lambda: not self._stopped):
            self._log.info("Evicted %s", counted(evicted, "entry", "entries"))
        return self._settings.evict_interval
