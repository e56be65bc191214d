"""A worker's standing in the database, from its registration to its leaving."""

import itertools
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from firm_core.errors import DatabaseUnavailable
from firm_core.names import LONGEST_NAME
from firm_core.transactions import Transaction
from firm_queue.model.outcome import Outcome
from firm_queue.running.heartbeat import Heartbeat
from firm_queue.runtime import Runtime, parameters_of, plans_of
from firm_queue.store import register, release, signatures, uniques
from firm_queue.store.claim import Request
from firm_queue.store.conclude import conclude
from firm_queue.store.exchange import Exchange, Reply
from firm_queue.store.lookout import Lookout
from firm_queue.store.record import record
from firm_queue.store.recover import recover

_LONGEST_QUEUING = 6


class Tenure:
    def __init__(
        self, runtime: Runtime, worker_id: str, heartbeat: Heartbeat, meanwhile: Callable[[], None]
    ) -> None:
        self.heartbeat = heartbeat
        #: The exchange that is not known to have committed. After an error it must be run again.
        self.pending: Exchange | None = None
        self.rulebook = runtime.rulebook()
        self._runtime = runtime
        self._id = worker_id
        self._dead_after = runtime.settings.dead_after
        self._exchange = partial(Exchange, worker_id, self._dead_after, meanwhile, Lookout())
        self._numbers = itertools.count(1)
        self._registered = self._is_queuing = False
        self._shown_stopping = False

    def begin(self) -> None:
        if not self._registered:
            self._runtime.database.write(self._register)
            self._registered = True

    def has_news(self, *, stopping: bool) -> bool:
        """Whether the worker's row is due a write, even with nothing to record or claim."""
        return self.heartbeat.due_in <= 0 or stopping != self._shown_stopping

    def propose(self, outcomes: Sequence[Outcome], request: Request, *, stopping: bool) -> None:
        self.pending = self._exchange(next(self._numbers), outcomes, request, stopping)
        self._shown_stopping = stopping

    def settle(self) -> Reply | None:
        """Run the pending exchange. Returns None if the worker has been presumed dead."""
        assert self.pending
        reply = self._runtime.database.write(self.pending.run)
        self.pending = None
        if reply:
            self.heartbeat.beaten(reply.alive_at)
            if reply.has_called:
                self._runtime.database.wakeups.committed()
            if not self._is_queuing and (aside := reply.admission.stepped_aside):
                self._is_queuing = True
                self._runtime.database.offload.submit(partial(self._queue_for, aside))
        return reply

    def leave(self, outcomes: Sequence[Outcome]) -> tuple[list[Outcome], int]:
        """Returns the last outcomes that were recorded, and the number of jobs that went back."""
        if not self._registered:
            return [], 0
        return self._runtime.database.write(partial(self._leave, outcomes=outcomes), wake=True)

    def _queue_for(self, unique_jobs: Mapping[str, str]) -> None:
        """On another thread, as it waits for callers' transactions."""
        try:
            for key, job_id in unique_jobs.items():
                with suppress(DatabaseUnavailable):  # the job goes on stepping aside
                    work = partial(uniques.queue_to_free, key=key, job_id=job_id)
                    self._runtime.database.write(work, within=_LONGEST_QUEUING)
        finally:
            self._is_queuing = False

    def _register(self, tx: Transaction) -> None:
        signatures.publish(tx, parameters_of(self._runtime.definitions))
        register.register(
            tx,
            self._id,
            hostname=socket.gethostname()[:LONGEST_NAME],
            pid=os.getpid(),
            queues=";".join(pool.text for pool in self._runtime.settings.queues),
            job_names=self._runtime.lanes(),
            rulebook=self.rulebook,
            schedules=plans_of(self._runtime.definitions),
            dead_after=self._dead_after,
        )

    def _leave(self, tx: Transaction, outcomes: Sequence[Outcome]) -> tuple[list[Outcome], int]:
        recorded: list[Outcome] = []
        if self.pending and (reply := self.pending.run(tx)):
            recorded += reply.recorded
        if register.beat(tx, self._id, self._dead_after):
            last = record(tx, self._id, [outcome for outcome in outcomes if outcome.ended])
            release.outside_an_exchange(tx, last)
            conclude(tx, last)
            recorded += last
        rest = recover(tx, self._id, "stopped", None).outcomes
        ended = [outcome for outcome in rest if outcome.state != "ready"]
        return recorded + ended, len(rest) - len(ended)
