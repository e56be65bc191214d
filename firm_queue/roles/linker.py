"""The linker: releases jobs whose dependencies have finished, and ends batches.

The dispatcher ticks it, which is the guarantee. So does a worker that has just ended a linked job,
so that a chain of jobs does not wait for a poll at each link.
"""

from firm_core.chores import Chore
from firm_core.errors import DatabaseError
from firm_core.transactions import Transaction
from firm_queue.model.outcome import Outcome
from firm_queue.running.announcer import Announcer
from firm_queue.runtime import Runtime
from firm_queue.store import batches, dependents

#: Between two rounds that a worker asks for, so that a draining batch pays for few.
_PAUSE = 0.005


class Linker:
    def __init__(self, runtime: Runtime, announcer: Announcer) -> None:
        self._database = runtime.database
        self._announcer = announcer
        self._chore = Chore("linker", self._tick_aside)

    def tick(self) -> bool:
        """Returns whether anything has changed."""
        changed, outcomes = self._database.write(_settle, wake=True)
        self._announcer.outcomes(outcomes)
        return changed

    def ask(self) -> None:
        """Tick soon, on another thread."""
        self._chore.ask()

    def finish(self, timeout: float) -> None:
        self._chore.wait(timeout)

    def _tick_aside(self) -> float | None:
        try:
            return _PAUSE if self.tick() else None
        except DatabaseError:
            return None  # the dispatcher meets the same trouble, and reports it


def _settle(tx: Transaction) -> tuple[bool, list[Outcome]]:
    count, outcomes = dependents.settle(tx)
    return bool(count + batches.settle(tx)), outcomes
