"""Shortens the wait between a commit and the role that polls for it. Polling is the guarantee."""

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from firm_core.connector import Connector
from firm_core.errors import DatabaseError
from firm_core.events import Events
from firm_core.offloading import Offloader
from firm_core.owned import Mode, OwnedTransactions
from firm_core.pool import Pool
from firm_core.roles import RoleLoop

#: A process sends at most one message in this time. A role that wakes keeps looking for longer,
#: so the commits in between are found without one.
COALESCE = 0.02


class Wakeups:
    def __init__(self, topic: str, offload: Offloader, events: Events, *, enabled: bool) -> None:
        self._topic = topic
        self._offload = offload
        self._events = events
        self._enabled = enabled
        self._local: tuple[Callable[[], None], ...] = ()
        self._quiet_until = 0.0
        self._ending: weakref.WeakSet[RoleLoop] = weakref.WeakSet()

    def use(self, connector: Connector, owned: OwnedTransactions) -> None:
        self._connector = connector
        self._dialect = connector.dialect
        self._owned = owned

    @property
    def hears_every_commit(self) -> bool:
        """Whether the listener finds commits by looking for itself, with no message to lose."""
        return self._enabled and self._dialect.listens and not self._dialect.notifies

    def committed(self) -> None:
        """Tell the roles about a commit of ours."""
        if self._ring():
            self._notify()

    def committing(self) -> None:
        """Tell the roles about a caller's commit, without making the caller wait."""
        if self._ring():
            with suppress(RuntimeError):  # the interpreter is exiting, and polling will do
                self._offload.submit(self._notify)

    def after_own_commits(self, wake: Callable[[], None]) -> None:
        """From now on, call `wake` at each commit of this process."""
        self._local += (wake,)

    @contextmanager
    def calling(self, wake: Callable[[], None]) -> Iterator[None]:
        """Call `wake` soon after each commit, here or in another process. It may also miss one."""
        self._local += (wake,)
        listener = _Listener(self._connector, self._topic, wake)
        loop = RoleLoop("listener", listener.tick, self._events, at_end=listener.pool.close_idle)
        if self._enabled and self._dialect.listens:
            loop.start()
        try:
            yield
        finally:
            self._local = tuple(other for other in self._local if other is not wake)
            loop.stop()
            self._ending.add(loop)

    def close(self) -> None:
        """Wait for listeners that have been stopped to let go of their connections."""
        for loop in list(self._ending):
            if loop.is_running and self._dialect.notifies:
                self._notify()  # it may be waiting for one
            loop.join(timeout=1)

    def _ring(self) -> bool:
        """Wake this process's roles, and say whether other processes are due a message."""
        for wake in self._local:
            wake()
        now = time.monotonic()
        if not (self._enabled and self._dialect.notifies) or now < self._quiet_until:
            return False
        self._quiet_until = now + COALESCE
        return True

    def _notify(self) -> None:
        # In a transaction of its own: NOTIFY holds a cluster-wide lock until its commit is synced.
        try:
            self._owned.run(
                lambda cursor: self._dialect.notify(cursor, self._topic), Mode.READ, patient=False
            )
        except DatabaseError as error:
            self._events.log.debug("No wake-up was sent, so polling will do: %s", error)


class _Listener:
    def __init__(self, connector: Connector, topic: str, wake: Callable[[], None]) -> None:
        self.pool = Pool(connector, size=1, timeout=5)
        self._owned = OwnedTransactions(connector, self.pool, timeout=1)
        self._dialect = connector.dialect
        self._topic = topic
        self._wake = wake

    def tick(self) -> float:
        try:
            heard, wait = self._owned.run(
                lambda cursor: self._dialect.listen(cursor, self._topic), Mode.READ
            )
        except DatabaseError:
            return 1  # the role that polls meets the same trouble, and reports it
        if heard:
            self._wake()
        return wait
