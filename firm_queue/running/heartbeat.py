"""When a worker's next heartbeat is due, and who sends it if the worker cannot."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from time import monotonic

from firm_core.connector import Connector, Target
from firm_core.errors import DatabaseUnavailable
from firm_core.owned import Mode, OwnedTransactions
from firm_core.pool import Pool
from firm_core.urls import Location
from firm_queue.running.stand_in import StandIn
from firm_queue.runtime import Runtime
from firm_queue.store import register


class Heartbeat:
    """Every exchange is a heartbeat, so a busy worker sends no other."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._interval = runtime.settings.heartbeat_interval
        self._beaten_at = self._told_at = monotonic()
        self._stand_in: StandIn | None = None

    def with_stand_in(self, worker_id: str) -> Heartbeat:
        runtime = self._runtime
        try:
            target = runtime.database.connector.recipe()
            beat = _Beat(target, worker_id, runtime.settings.dead_after)
            self._stand_in = StandIn(beat, quiet_after=1.5 * self._interval)
        except (OSError, TypeError, AttributeError, pickle.PicklingError) as error:
            runtime.events.log.warning(
                "No process can stand in for this worker's heartbeat (%s), so a job that holds "
                "the GIL for over dead_after will make it look dead. Pass the queue a URL.",
                error,
            )
        return self

    @property
    def due_in(self) -> float:
        return self._beaten_at + self._interval - monotonic()

    def beaten(self, at: float) -> None:
        self._beaten_at = at
        if self._stand_in and at - self._told_at > self._interval / 4:
            self._told_at = at
            self._stand_in.stand_by()

    def close(self) -> None:
        if self._stand_in:
            self._stand_in.dismiss()


@dataclass
class _Beat:
    """Is pickled into the stand-in, and connects there."""

    target: Callable[[], Target | Location]
    worker_id: str
    dead_after: float

    @cached_property
    def _transactions(self) -> OwnedTransactions:
        connector = Connector(self.target(), stall_timeout=self.dead_after)
        return OwnedTransactions(connector, Pool(connector, 1, self.dead_after), self.dead_after)

    def __call__(self) -> None:
        with suppress(DatabaseUnavailable):  # that is also why the worker is quiet; it says so
            self._transactions.run(
                lambda tx: register.beat(tx, self.worker_id, self.dead_after), Mode.WRITE
            )
