"""One package's way to its database: runs each operation in our transaction or the caller's."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from firm_core import borrowed, forking
from firm_core.borrowed import Conn, Loan
from firm_core.connector import Connector, Target
from firm_core.dialects.base import Server
from firm_core.errors import DatabaseUnavailable, MigrationNeeded, WrongConnection
from firm_core.events import Events
from firm_core.frameworks import Framework
from firm_core.lending import Lender
from firm_core.migrations import Migrations
from firm_core.offloading import Offloader
from firm_core.owned import Mode, OwnedTransactions
from firm_core.pool import Pool
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_core.urls import Location
from firm_core.wakeups import Wakeups

type Work[T] = Callable[[Transaction], T]


class OtherDatabase(WrongConnection):
    """The connection does not match what we last knew of our own database."""


class Database:
    """Thread-safe, safe across a fork, and without a connection until the first operation."""

    def __init__(
        self,
        target: Target | Location,
        migrations: Migrations,
        events: Events,
        *,
        pool_size: int,
        timeout: float,
        stall_timeout: float,
        notify: bool,
        lock_timeout: float = 5,
    ) -> None:
        self.migrations = migrations
        self.offload = Offloader(pool_size)
        self.wakeups = Wakeups(migrations.package, self.offload, events, enabled=notify)
        self._events = events
        self._connect = partial(Connector, stall_timeout=stall_timeout, lock_timeout=lock_timeout)
        self._timeout = timeout
        self._open(target, pool_size)

    def move_to(self, target: Target | Location) -> None:
        """Use another database from now on. Nothing may be running on this one."""
        self.close()
        self._open(target, self.pool.size)

    def _open(self, target: Target | Location, pool_size: int) -> None:
        self.connector = connector = self._connect(target)
        self.framework = self.offload.framework = target if isinstance(target, Framework) else None
        #: What leads back here, whatever the environment says by then.
        self.target = self.framework or connector.users_engine or connector.location
        self.pool = Pool(connector, pool_size, self._timeout)
        self._owned = OwnedTransactions(connector, self.pool, self._timeout)
        self.lender = Lender(connector, self.pool, self._owned)
        self.wakeups.use(connector, self._owned)
        self._dialect = connector.dialect
        self._migrates_itself = self._dialect.embedded and connector.users_engine is None
        self._identity = self._dialect.identity_from(connector.url)
        self._ready = False
        #: Whether this process has ever found the tables.
        self.was_ready = False
        if self._dialect.embedded and connector.users_engine:
            forking.watch_engine(connector.users_engine)

    def read[T](self, work: Work[T], *, patient: bool = True, within: float | None = None) -> T:
        """Run `work` outside a transaction. Unless `patient`, an error is not retried.

        With `within`, give up after that long, even on a server that has stopped answering.
        """
        if self.framework and (conn := self.confining()):
            return self.write(work, conn=conn)
        return self._run(work, Mode.READ, patient, within)

    def read_as_caller[T](self, work: Work[T]) -> T:
        """`read`, which also sees what has joined the framework's open transaction."""
        conn = self.joined(None)
        return self.read(work) if conn is None else self.write(work, conn=conn)

    def joined(self, conn: Conn) -> Conn:
        """For a call that takes `conn=`: without one, the framework's open transaction."""
        return self.framework.transaction() if conn is None and self.framework else conn

    async def ajoined(self, conn: Conn) -> Conn:
        if conn is None and self.framework and (detour := await self.framework.detour()):
            return await detour(self.framework.transaction)
        return conn

    def confining(self) -> Conn:
        """The framework's open transaction, if nothing can work beside it. All calls then join it.

        It may hold SQLite's one write lock, or be a test's, whose rows never commit.
        """
        if self.framework and (conn := self.framework.transaction()):
            return conn if self._dialect.embedded or self.framework.is_under_test(conn) else None
        return None

    def look_up(self, statement: Statement, key: int, check: bytes, within: float) -> Any:
        """The quickest `read`: one value, by a statement that has just these two parameters."""
        if not self._ready:
            self.check(within)
        return self._owned.look_up(statement, key, check, within)

    def write[T](
        self,
        work: Work[T],
        *,
        conn: Conn = None,
        mode: Mode = Mode.WRITE,
        wake: bool = False,
        within: float | None = None,
    ) -> T:
        """Run `work` atomically: in the caller's transaction, or in ours, retried if need be.

        With `wake`, roles that are waiting for work hear of the commit.
        """
        if conn is None and not (self.framework and (conn := self.confining())):
            result = self._run(work, mode, True, within)
            if wake:
                self.wakeups.committed()
            return result
        join = partial(self._join, work, wake)
        conn = borrowed.resolve(conn)
        if not self._ready or self._identity is None:
            borrowed.beside(conn, self._prepare_to_borrow, self.offload)
        try:
            return join(conn)
        except OtherDatabase:  # the identity changes when the server restarts
            borrowed.beside(conn, self._identify, self.offload)
        return join(conn)

    async def awrite[T](
        self, work: Work[T], *, conn: Conn = None, mode: Mode = Mode.WRITE, wake: bool = False
    ) -> T:
        if conn is None:
            return await self.offload(self.write, work, mode=mode, wake=wake)
        join = partial(self._join, work, wake)
        conn = borrowed.resolve(conn)
        if not self._ready or self._identity is None:
            await self.offload(self._prepare_to_borrow)
        try:
            return await borrowed.call_with(conn, join, self.offload)
        except OtherDatabase:
            await self.offload(self._identify)
        return await borrowed.call_with(conn, join, self.offload)

    async def lend[T](self, conn: Conn, call: Callable[[Conn], T]) -> T:
        """Await a sync `call` that writes with the `conn` it is given, and on no other."""
        conn = borrowed.resolve(conn)
        await self.awrite(lambda tx: None, conn=conn)  # the checks that need our own connections
        return await borrowed.call_with(conn, call, self.offload)

    @property
    def is_resting(self) -> bool:
        """Whether this thread's next write would first wait, to be fair to other writers."""
        return self._owned.rest_left > 0

    def pending_migrations(self, within: float | None = None) -> list[str]:
        return self._owned.run(self.migrations.pending, Mode.READ, within=within)

    def has_tables(self) -> bool:
        """Of any revision."""
        return self.pending_migrations() != self.migrations.revisions()

    def describe(self) -> tuple[Server, int]:
        """The server, and its time. It needs no tables."""
        return self._owned.run(lambda tx: (tx.dialect.describe(tx), tx.now()), Mode.READ)

    def migrate(self) -> list[str]:
        """Bring the tables up to date, and return the revisions that this call applied."""
        if not (self.pending_migrations() or self._missing_triggers()):
            return []
        applied = self._owned.run(self.migrations.upgrade, Mode.WRITE)
        self.report_missing_triggers()
        return applied

    def report_missing_triggers(self) -> None:
        if missing := self._missing_triggers():
            self._events.log.warning(
                "%s lacks the triggers %s, or this account cannot see them. Everything works "
                "without them, but the database does not refuse a stray UPDATE or DELETE. "
                "To add them, run `firm migrate` with an account that has %s.",
                self.connector.shown,
                ", ".join(missing),
                self._dialect.trigger_rights,
            )

    def check(self, within: float | None = None) -> None:
        """Raise unless the server answers, is new enough and has our tables."""
        if self._ready:
            return
        _ = self.connector.engine  # loading the driver is no wait for the server
        if self.pending_migrations(within):
            if not self._migrates_itself:
                raise MigrationNeeded(
                    f"The {self.migrations.package} tables in {self.connector.shown} are missing "
                    "or out of date. Run `firm migrate`, or call migrate()."
                )
            self.migrate()
        self._become_ready()

    def close(self) -> None:
        self.wakeups.close()
        self.offload.close()
        self.pool.close_idle()
        self.lender.close()

    def _missing_triggers(self) -> list[str]:
        return self._owned.run(self.migrations.missing_triggers, Mode.READ)

    def _become_ready(self) -> None:
        self._ready = self.was_ready = True
        self._events.log.info("Using %s (from %s)", self.connector.shown, self.connector.source)

    def _run[T](self, work: Work[T], mode: Mode, patient: bool, within: float | None) -> T:
        if not self._ready:
            self.check(within)
        try:
            return self._owned.run(work, mode, patient=patient, within=within)
        except MigrationNeeded:
            self._ready = False
            raise

    def _prepare_to_borrow(self) -> None:
        if not self._migrates_itself:
            self.check()
        elif not self._ready:
            # The caller may hold the write lock, so only look: `_join` migrates on their side.
            with suppress(DatabaseUnavailable):
                if not self._owned.run(self.migrations.pending, Mode.READ, patient=False):
                    self._become_ready()
        if self._identity is None:
            self._identify()

    def _identify(self) -> None:
        self._identity = self._dialect.identity_from(self.connector.url) or self._owned.run(
            self._identity_of, Mode.READ
        )

    def _identity_of(self, tx: Transaction) -> object:
        return tx.dialect.identity(tx, self.migrations.version_table)

    def _join[T](self, work: Work[T], wake: bool, conn: Conn) -> T:
        with borrowed.borrow(conn) as loan:
            self._verify(loan)
            if not self._ready and self._migrates_itself:
                self.migrations.upgrade(loan.tx)  # not ready yet: the caller may roll it back
            result = work(loan.tx)
            if wake:
                loan.on_commit(self.wakeups.committing)
            return result

    def _verify(self, loan: Loan) -> None:
        table = self.migrations.version_table
        if loan.notes.get(table) == self._identity:
            return
        if loan.tx.dialect is not self._dialect or self._identity_of(loan.tx) != self._identity:
            raise OtherDatabase(
                f"conn= belongs to another database than {self.connector.shown} "
                f"(from {self.connector.source}), where the {self.migrations.package} tables are. "
                "Use the same database for both, or leave conn= out."
            )
        loan.notes[table] = self._identity
        if self._dialect.embedded and loan.engine:
            forking.watch_engine(loan.engine)
