"""Transactions that we own, and the one loop that retries them."""

import enum
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from firm_core.connector import Connector
from firm_core.dialects.base import Trouble
from firm_core.errors import DatabaseError, DatabaseUnavailable, MigrationNeeded
from firm_core.pool import Pool
from firm_core.shared_commits import SharedCommits
from firm_core.statements import Statement
from firm_core.transactions import Cursor
from firm_core.turns import Turns
from firm_core.watchdog import WATCHDOG

_LONGEST_PAUSE = {Trouble.CONTENTION: 0.02, Trouble.DISCONNECTED: 0.25}


class Mode(enum.Enum):
    #: No transaction: each statement sees the latest commits.
    READ = enum.auto()
    WRITE = enum.auto()
    #: A write that must not happen twice: it raises if the reply to its commit is lost.
    ONCE = enum.auto()
    #: Writes that are safe to repeat, in which each statement may commit alone.
    AUTOCOMMIT = enum.auto()
    #: A write that is a single `Transaction.insert`, which brings its own BEGIN and COMMIT.
    INSERT = enum.auto()


_IN_A_TRANSACTION = (Mode.WRITE, Mode.ONCE)
_SHORT = (Mode.AUTOCOMMIT, Mode.INSERT)


@dataclass(slots=True)
class _Progress:
    """How far a try got, for the one after it."""

    asked_at: float
    committing: bool = False
    cut: bool = False
    result: Any = None


class OwnedTransactions:
    def __init__(self, connector: Connector, pool: Pool, timeout: float) -> None:
        self._connector = connector
        self._dialect = connector.dialect
        self._pool = pool
        self._timeout = timeout
        self._reached = False
        self._turns = Turns() if self._dialect.embedded else None
        self._shared = SharedCommits()

    @property
    def rest_left(self) -> float:
        """How long this thread's next write would first wait, to be fair to other writers."""
        return self._turns.rest_left if self._turns else 0

    def run[T](
        self,
        work: Callable[[Cursor], T],
        mode: Mode,
        *,
        patient: bool = True,
        within: float | None = None,
    ) -> T:
        """Run `work` until it commits, or `timeout` passes. It may run several times.

        When the reply to a commit is lost, `work` runs again. If it then meets a duplicate key,
        the first commit went through: so inserts with client-made keys happen exactly once.

        `within` takes the place of `timeout` for a call that must not sit out an outage. It also
        ends a try to which the server does not answer, and a lost connection is replaced only once.
        """
        if mode in _IN_A_TRANSACTION and self.rest_left:
            time.sleep(self.rest_left)
        asked_at = time.monotonic()
        deadline = within and asked_at + within
        in_doubt: _Progress | None = None
        pause = losses = 0.0
        while True:
            progress = _Progress(asked_at)
            try:
                return self._once(work, mode, progress, within)
            except Exception as error:
                if not self._connector.is_drivers(error):
                    raise
                trouble = self._dialect.classify(error)
                if trouble is Trouble.DUPLICATE and in_doubt:
                    result: T = in_doubt.result
                    return result
                hopeless = False
                if trouble is Trouble.DISCONNECTED:
                    self._pool.close_idle()
                    in_doubt = progress if progress.committing else in_doubt
                    losses += 1
                    # A server that has never answered is more likely mistyped than restarting.
                    hopeless = not self._reached or bool(within and losses > 1)
                    hopeless |= mode is Mode.ONCE and progress.committing
                deadline = deadline or time.monotonic() + self._timeout
                late = not patient or time.monotonic() >= deadline
                if trouble not in _LONGEST_PAUSE or hopeless or late:
                    cause = _silent(within) if progress.cut else str(error)
                    raise self._explain(cause, trouble, in_doubt is not None) from error
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause + 0.002, _LONGEST_PAUSE[trouble])

    def look_up(self, statement: Statement, key: int, check: bytes, within: float) -> Any:
        """`Cursor.look_up`. The first try skips `run`, which takes as long as SQLite does."""
        if cursor := self._pool.acquire_idle():
            asked_at = time.monotonic()
            try:
                value = cursor.look_up(statement, key, check, within)
            except BaseException as error:
                self._recover(cursor, error)
                if not (isinstance(error, Exception) and self._connector.is_drivers(error)):
                    raise
                if time.monotonic() >= asked_at + within:
                    trouble = self._dialect.classify(error)
                    cause = _silent(within) if trouble is Trouble.DISCONNECTED else str(error)
                    raise self._explain(cause, trouble, in_doubt=False) from error
            else:
                self._pool.release(cursor)
                return value
        return self.run(
            lambda tx: tx.look_up(statement, key, check, within), Mode.READ, within=within
        )

    @contextmanager
    def lent_turn(self, begin: Callable[[], None], heed: Callable[[], None]) -> Iterator[None]:
        """Call `begin` for a write on a connection that is not ours, taking turns as ours do."""
        if self._turns is None:
            begin()
            yield
            return
        time.sleep(self.rest_left)
        asked_at, lock = time.monotonic(), self._turns.lock
        while not lock.acquire(timeout=1):
            heed()
        try:
            self._begin_patiently(begin, time.monotonic() + self._timeout)
            got_at = time.monotonic()
            yield
            self._turns.taken(asked_at=asked_at, got_at=got_at)
        finally:
            lock.release()

    def _begin_patiently(self, begin: Callable[[], None], deadline: float) -> None:
        while True:
            try:
                return begin()
            except Exception as error:
                if self._dialect.classify(error) is not Trouble.CONTENTION:
                    raise
                if time.monotonic() >= deadline:
                    raise self._explain(str(error), Trouble.CONTENTION, in_doubt=False) from error
            time.sleep(random.uniform(0, _LONGEST_PAUSE[Trouble.CONTENTION]))

    def _once[T](
        self, work: Callable[[Cursor], T], mode: Mode, progress: _Progress, within: float | None
    ) -> T:
        writer = self._turns.lock if self._turns and mode is not Mode.READ else None
        offer = self._shared.offer(work) if writer and writer.locked() and mode in _SHORT else None
        locked = False
        try:
            try:
                # Past the wait, go on without the lock: SQLite's own then gives the usual error.
                locked = writer is not None and writer.acquire(timeout=1)
            finally:
                if offer:
                    self._shared.withdraw(offer)
            if offer and offer.is_committed:
                return cast("T", offer.result)
            cursor = self._pool.acquire(within)
            self._reached = True
            try:
                watch = within and not self._turns and WATCHDOG.watch(cursor.line, within)
                try:
                    result = self._transact(cursor, work, mode, progress)
                finally:
                    progress.cut = bool(watch) and WATCHDOG.release(watch)
            except BaseException as error:
                self._recover(cursor, error)
                raise
            (self._pool.discard if progress.cut else self._pool.release)(cursor)
            return result
        finally:
            if locked and writer:
                writer.release()

    def _transact[T](
        self, cursor: Cursor, work: Callable[[Cursor], T], mode: Mode, progress: _Progress
    ) -> T:
        if mode is Mode.READ:
            return work(cursor)
        self._dialect.before_write(cursor)
        if self._shared.are_wanted and mode in _SHORT:
            cursor.inserts_alone = False
            self._dialect.begin(cursor)
            if (own := self._shared.commit_with(cursor, work)).is_committed:
                return cast("T", own.result)
        cursor.inserts_alone = mode is Mode.INSERT
        alone = mode is Mode.AUTOCOMMIT and self._dialect.can_write_alone(cursor)
        if alone or cursor.inserts_alone:
            progress.committing = True
            return work(cursor)
        self._dialect.begin(cursor)
        got_at = time.monotonic()
        progress.result = result = work(cursor)
        progress.committing = True
        cursor.script("COMMIT")
        if self._turns:
            self._turns.taken(asked_at=progress.asked_at, got_at=got_at)
        return result

    def _recover(self, cursor: Cursor, error: BaseException) -> None:
        """Keep a connection that only lost a race for a lock; trust no other after an error."""
        reusable = False
        try:
            if isinstance(error, Exception) and self._dialect.classify(error) is Trouble.CONTENTION:
                cursor.connection.rollback()
                reusable = self._dialect.embedded
        except Exception:
            reusable = False
        finally:
            (self._pool.release if reusable else self._pool.discard)(cursor)

    def _explain(self, cause: str, trouble: Trouble, in_doubt: bool) -> DatabaseError:
        where, cause = self._connector.shown, " ".join(cause.split())
        if in_doubt:
            cause += ". The connection broke during the commit, so the write may have happened"
        if trouble is Trouble.CONTENTION:
            advice = self._dialect.contention_advice
            return DatabaseUnavailable(f"{where} stayed locked: {cause}. {advice}")
        if trouble is Trouble.DISCONNECTED or not self._reached:
            return DatabaseUnavailable(
                f"Cannot use {where} (from {self._connector.source}): {cause}. "
                "Check the URL, and that the database is running."
            )
        if trouble is Trouble.NO_TABLE:
            return MigrationNeeded(f"A table is missing in {where}: {cause}. Run `firm migrate`.")
        return DatabaseError(f"{where} refused the operation: {cause}")


def _silent(seconds: float | None) -> str:
    return f"it did not answer in {seconds:g} s"
