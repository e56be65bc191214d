"""One database of a cache, and what the cache does when it fails."""

import time
from functools import partial

from firm_cache.migrations import MIGRATIONS
from firm_cache.model.absent import FAILED, Absent
from firm_cache.model.space import Address, Space
from firm_cache.roles.evictor import Evictor
from firm_cache.roles.renewer import Renewer
from firm_cache.settings import Settings
from firm_cache.store import read
from firm_cache.writes import Writes
from firm_core.borrowed import Conn
from firm_core.chores import Chore
from firm_core.connector import Target
from firm_core.database import Database, Work
from firm_core.errors import DatabaseError, DatabaseUnavailable, MigrationNeeded, UnsupportedServer
from firm_core.events import Events
from firm_core.offloading import Offloader
from firm_core.owned import Mode
from firm_core.urls import Location

_STALL_TIMEOUT = 15
#: How long a read waits to hear that a stalled database is back: one that asks, and the others.
_WAIT_FOR_NEW_PROBE, _WAIT_FOR_PROBE = 0.1, 0.005
#: A failure that takes longer is not one for every read to repeat. Even a refused connection can.
_COSTLY = 0.01
_REST_PER_SECOND_PROBED = 3


class Shard:
    def __init__(self, target: Target, space: Space, settings: Settings, events: Events) -> None:
        self.database = Database(
            target,
            MIGRATIONS,
            events,
            pool_size=settings.pool_size,
            timeout=settings.timeout,
            stall_timeout=_STALL_TIMEOUT,
            notify=False,
            lock_timeout=settings.read_timeout,
        )
        #: The threads of async reads, which must not queue behind writes that are waiting.
        self.offload = Offloader(settings.pool_size)
        self.offload.framework = self.database.framework
        self.evictor = Evictor(self.database, space, settings, events)
        self.renewer = Renewer(partial(self.attempt, key_hash=None, mode=Mode.WRITE))
        shown = self.database.connector.shown
        self._writes = Writes(settings.pool_size, settings.timeout, shown)
        self._attempts = Writes(settings.pool_size, settings.read_timeout, shown)
        self._value_alone = read.value_alone(space.max_age)
        self._brief = settings.read_timeout
        self._timeout = settings.timeout
        self._events = events
        #: Why the last read failed, at a cost. Until the probe gets an answer, others do not try.
        self._stalled: str | None = None
        self._probe = Chore("probe", self._ask_again)

    def peek[T](self, work: Work[T]) -> T | None:
        """A read that the caller can do without. If it fails, that is reported, and it is None."""
        if self._stalled and self._is_still_stalled():
            return None
        started = time.monotonic()
        try:
            return self.database.read(work, within=self._brief)
        except DatabaseError as error:
            self._failed(error, started)
            return None

    def peek_at(self, address: Address) -> bytes | Absent | None:
        """`peek` for `read.value_alone`, written out because each call on its way counts."""
        if self._stalled and self._is_still_stalled():
            return FAILED
        if self.database.framework and self.database.confining():
            return read.ASK_IN_FULL
        started = time.monotonic()
        try:
            found: bytes | None = self.database.look_up(
                self._value_alone, address[0], address[1], self._brief
            )
        except DatabaseError as error:
            self._failed(error, started)
            return FAILED
        return found

    def attempt(self, work: Work[None], key_hash: int | None, mode: Mode = Mode.AUTOCOMMIT) -> bool:
        """A write that the caller can do without. Returns whether it went through."""
        write = partial(self.database.write, work, mode=mode, within=self._brief)
        try:
            if self._attempts.is_stuck(key_hash) and self._attempts.is_busy:
                raise self._attempts.refusal()  # one at a time is enough to find out
            self._attempts.run(write, key_hash)
        except DatabaseError as error:
            self._report(error)
            return False
        return True

    def read[T](self, work: Work[T]) -> T:
        return self.database.read(work, within=self._timeout)

    def write[T](self, work: Work[T], mode: Mode, conn: Conn = None) -> T:
        write = partial(self.database.write, work, conn=conn, mode=mode, within=self._timeout)
        return self._writes.run(write) if conn is None else write()

    def check_in_time(self, asked_at: float) -> None:
        """For an async call, whose time has also passed while it waited for a thread."""
        if self._writes.is_stuck() and time.monotonic() - asked_at >= self._timeout / 2:
            raise self._writes.refusal()

    def move_to(self, target: Target | Location) -> None:
        self.close()
        self.database.move_to(target)
        self.offload.framework, self._stalled = self.database.framework, None
        self._writes.shown = self._attempts.shown = self.database.connector.shown

    def close(self) -> None:
        self.offload.close()
        self.evictor.upkeep.close()
        self._probe.wait(2 * self._brief)
        self.database.close()

    def _failed(self, error: DatabaseError, started: float) -> None:
        if isinstance(error, DatabaseUnavailable) and time.monotonic() - started >= _COSTLY:
            self._stalled = str(error)
        self._report(error)

    def _report(self, error: DatabaseError) -> None:
        if isinstance(error, MigrationNeeded | UnsupportedServer) and not self.database.was_ready:
            raise error  # a mistake in setting up, which waiting would not mend
        shown = self.database.connector.shown
        self._events.error(f"The cache goes on without {shown}", error, then_quiet=30)

    def _is_still_stalled(self) -> bool:
        if self._probe.is_running:
            self._probe.wait(_WAIT_FOR_PROBE)
        else:
            self._probe.ask()
            self._probe.wait(_WAIT_FOR_NEW_PROBE)
        if cause := self._stalled:
            self._report(DatabaseUnavailable(cause))
        return bool(cause)

    def _ask_again(self) -> None:
        started = time.monotonic()
        try:
            self.database.look_up(self._value_alone, 0, b"", self._brief)
        except DatabaseUnavailable as error:
            self._stalled = str(error)
            if (took := time.monotonic() - started) < self._brief:  # it was work, and no wait
                time.sleep(min(took * _REST_PER_SECOND_PROBED, self._brief / 2))
            return
        except Exception as error:  # it did answer, and the next read reports this properly
            self._events.log.debug("The probe met an error: %s", error)
        self._stalled = None
