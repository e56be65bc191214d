"""A package's upkeep as a process of its own."""

from collections.abc import Sequence
from functools import partial

from firm_core.events import Events
from firm_core.roles import RoleLoop
from firm_core.upkeep import Round


class Standalone:
    def __init__(self, name: str, rounds: Sequence[Round], interval: float, events: Events) -> None:
        """Each of `rounds` gets a thread, so that one whose database is down holds up no other."""
        self._name = name
        self._interval = interval
        self._log = events.log
        self._stopped = False
        self._loops = [RoleLoop(name, partial(self.tick, one), events) for one in rounds]

    def run(self, serves: str) -> None:
        self._log.info("The %s serves %s", self._name, serves)
        first, *others = self._loops
        for loop in others:
            loop.start()
        first.run()
        for loop in others:
            loop.join()

    def stop(self) -> None:
        self._stopped = True
        for loop in self._loops:
            loop.stop()

    def tick(self, one_round: Round) -> float:
        if count := one_round(lambda: not self._stopped):
            self._log.info("The %s has deleted %s", self._name, f"{count:,}")
        return self._interval
