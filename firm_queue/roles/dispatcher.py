"""The dispatcher: makes due and unblocked jobs ready, recovers dead workers' jobs, and prunes."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from time import monotonic

from firm_core.events import HookThread
from firm_core.roles import RoleLoop
from firm_core.text import counted
from firm_core.transactions import Transaction
from firm_queue.roles.linker import Linker
from firm_queue.running.announcer import Announcer
from firm_queue.runtime import Runtime
from firm_queue.store import agenda, batches, debounce, dispatch, prune, recover, review
from firm_queue.store.recover import Recovery

_WAIT_AT_STOP = 5
_BETWEEN_LINKS = 0.05


@dataclass(frozen=True)
class Exit:
    """The end of a child process, as its supervisor saw it."""

    worker_id: str
    cause: str
    is_abnormal: bool
    #: The supervisor cut its shutdown short, which is no fault of its jobs.
    was_killed_by_us: bool


class Dispatcher:
    """Any number can run at once."""

    def __init__(self, runtime: Runtime, announcer: Announcer | None = None) -> None:
        self._database = runtime.database
        self._settings = settings = runtime.settings
        self._hooks = HookThread(runtime.events)
        self._announcer = announcer or Announcer(runtime, self._hooks.call)
        self._linker = Linker(runtime, self._announcer)
        self._role = RoleLoop(
            "dispatcher", self.tick, runtime.events, at_end=self._recover_last_exits
        )
        self._events = runtime.events
        self._exits: deque[Exit] = deque()
        self._upkeep_interval = min(1, settings.heartbeat_interval)
        self._upkeep_at = 0.0
        #: How long live workers get to beat again, once the database takes writes.
        self._benefit_of_doubt = max(2 * settings.heartbeat_interval, 1)
        self._writable_since = self._wrote_at = float("-inf")

    def start(self) -> None:
        self._role.start()

    def stop(self) -> None:
        self._role.stop()
        self._role.join(_WAIT_AT_STOP)
        self._announcer.meter.close()
        self._hooks.finish(_WAIT_AT_STOP)

    def report(self, exit: Exit) -> None:
        self._exits.append(exit)
        self._role.wake()

    def tick(self) -> float:
        self._recover_exits()
        due = self._database.read(agenda.read)
        if due.any_debounced:
            self._database.write(debounce.move_some, wake=True)
            due = self._database.read(agenda.read)
        waits = self._dispatch(due.next_job), self._review(due.next_review), self._link(due)
        wait = min(*waits, self._upkeep_interval)
        if monotonic() >= self._upkeep_at:
            self._recover_silent()
            if self._fail_unknown() | self._judge_again() | self._prune():
                return min(wait, 0.01)  # there is more; the pause lets others have SQLite's lock
            self._upkeep_at = monotonic() + 0.9 * self._upkeep_interval
        return wait

    def _dispatch(self, left: float) -> float:
        if left >= 0:
            return min(left + 0.001, self._settings.dispatch_interval)
        moved = self._database.write(dispatch.dispatch, wake=True)
        return 0.002 if moved else self._settings.poll_interval

    def _link(self, due: agenda.Agenda) -> float:
        return _BETWEEN_LINKS if due.any_links and self._linker.tick() else self._upkeep_interval

    def _review(self, left: float) -> float:
        if left > 0:
            return left + 0.001
        reviewed, called = self._database.write(review.review)
        if called:
            self._database.wakeups.committed()
        return 0.002 if reviewed else self._settings.poll_interval

    def _judge_again(self) -> bool:
        """After a deploy has changed the limits, the new code decides who waits."""
        return any(
            self._database.write(partial(review.judge_again, rulebook=rulebook), wake=True)
            for rulebook in self._database.read(review.outdated_rulebooks)
        )

    def _recover_exits(self) -> None:
        while self._exits:
            exit = self._exits[0]
            limit = None if exit.was_killed_by_us else self._settings.crash_limit
            work = partial(
                recover.recover, worker_id=exit.worker_id, cause=exit.cause, crash_limit=limit
            )
            recovery = self._database.write(work, wake=True)
            self._exits.popleft()
            if exit.is_abnormal or recovery.was_registered:
                self._announce(recovery)

    def _recover_silent(self) -> None:
        """After an outage every heartbeat is old, so silence counts only while we can write too."""
        if not self._database.read(partial(recover.any_expiring, within=self._benefit_of_doubt)):
            return
        longest_gap = self._upkeep_interval + self._benefit_of_doubt / 2

        def recover_if_fair(tx: Transaction) -> list[Recovery]:
            now = monotonic()
            unbroken = now - self._wrote_at < longest_gap
            fair = unbroken and now - self._writable_since >= self._benefit_of_doubt
            expired = recover.lock_expired(tx)  # even if it is too soon: it proves a write
            limit = self._settings.crash_limit
            return [recover.recover(tx, *one, limit) for one in expired] if fair else []

        recoveries = self._database.write(recover_if_fair)
        if monotonic() - self._wrote_at >= longest_gap:
            self._writable_since = monotonic()
        self._wrote_at = monotonic()
        for recovery in recoveries:
            self._database.wakeups.committed()
            self._announce(recovery)

    def _fail_unknown(self) -> bool:
        patience, more = self._settings.unknown_job_timeout, False
        for name, queue in self._database.read(partial(dispatch.forsaken, patience=patience)):
            failed = self._database.write(
                partial(dispatch.fail_unknown, name=name, queue=queue, patience=patience)
            )
            self._announcer.outcomes(failed)
            more |= len(failed) == dispatch.BATCH
        return more

    def _prune(self) -> bool:
        if (retention := self._settings.retention) is None:
            return False
        more = False
        for store in (prune, batches):
            if self._database.read(partial(store.any_expired, retention=retention)):
                more |= self._database.write(partial(store.prune, retention=retention))
        return more

    def _announce(self, recovery: Recovery) -> None:
        worker = recovery.worker_id
        self._announcer.emit("worker_died", f"Worker {worker} {recovery.cause}", worker=worker)
        if count := sum(outcome.state == "ready" for outcome in recovery.outcomes):
            message = f"Recovered {counted(count, 'job')} from worker {worker}, to run again"
            self._announcer.emit("jobs_recovered", message, worker=worker, count=count)
        self._announcer.outcomes(recovery.outcomes)

    def _recover_last_exits(self) -> None:
        try:
            self._recover_exits()
        except Exception as error:
            self._events.error("The next dispatcher will recover the last workers' jobs", error)
