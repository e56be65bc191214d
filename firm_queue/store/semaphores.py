"""The semaphores that one transaction holds: lock them, decide, call the next waiters, save.

Only a transaction's first locks wait, and they are taken in the order of their keys. Later ones
pass over what is locked, so workers do not deadlock, whatever the order of their jobs' labels.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from firm_core.primitives import Fetch, Firsts, Keyed, Move
from firm_core.sql import now
from firm_core.transactions import Transaction
from firm_queue.model.semaphore import FAILSAFE, Semaphore, Slots, Turn
from firm_queue.schema import limited, members, ready, semaphores

_COLUMNS = [semaphores.c.expires_at, semaphores.c.state]
_READ = Fetch(semaphores, [semaphores.c.state])
_LOCK = Fetch(semaphores, _COLUMNS, locking=True)
_TRY = Fetch(semaphores, _COLUMNS, locking=True, skip_locked=True)
_DELETE = Move(Keyed(semaphores), None)

_WAITERS = Firsts(
    limited,
    "firm_queue_limited_in_order",
    limited.c.line,
    list(limited.c["priority", "due_at", "job_id"]),
)
_MEMBERS = Firsts(
    members, "firm_queue_members_in_order", members.c.semaphore, list(members.c["id", "job_id"])
)
_CALL = Move(Keyed(limited), ready, {"since": now()})

_encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Semaphore).decode


def read(tx: Transaction, keys: Iterable[str]) -> dict[str, Semaphore]:
    return {key: decode(state) for key, state in tx.fetch(_READ, sorted(keys))}


class Semaphores:
    def __init__(self, tx: Transaction) -> None:
        self.held: dict[str, Semaphore] = {}
        #: The jobs that this transaction has made ready.
        self.called: set[str] = set()
        #: The database's time, from after the last lock.
        self.now = 0
        self._tx = tx
        self._stored: dict[str, tuple[int, str]] = {}

    def of[S: Semaphore](self, kind: type[S], keys: Iterable[str] | None = None) -> dict[str, S]:
        wanted = self.held if keys is None else keys
        return {key: one for key in wanted if isinstance(one := self.held.get(key), kind)}

    def lock(self, wanted: Mapping[str, Semaphore | None]) -> None:
        """Each value is what to begin with if there is none yet, or None to leave it at that."""
        if not (keys := sorted(wanted.keys() - self.held.keys())):
            return
        waits = not self.held
        self._hold(_LOCK if waits else _TRY, keys)
        new = {key: one for key in keys if key not in self.held and (one := wanted[key])}
        if new and not waits:
            for key, _ in self._tx.fetch(_READ, list(new)):  # it is another's for now
                del new[key]
        self.reserve(new)

    def reserve(self, wanted: Mapping[str, Semaphore]) -> None:
        """Enough for a caller, who cannot be retried: one strict order, and no gap lock."""
        if keys := sorted(wanted):
            expiry = (self.now or self._tx.now()) + FAILSAFE
            rows = [(key, expiry, _encode(wanted[key]).decode()) for key in keys]
            self._tx.insert_or_lock(semaphores, rows)
            self._hold(_LOCK, keys)

    def call_waiters(self) -> None:
        """Make ready the jobs that there is room for, and those whose turn has come."""
        called = [*self._next_in_line(), *self._next_in_groups()]
        if called:
            self.called.update(job for (job,) in self._tx.move(_CALL, {"keys": sorted(called)}))

    def save(self, *, tidy: bool = False) -> None:
        """A label's idle row waits for `tidy`, as its next job is likely to come soon."""
        if not self.held:
            return
        self.call_waiters()
        rows, idle = [], []
        for key, one in self.held.items():
            before = self._stored[key]
            if one.is_idle and (tidy or type(one) is Turn):
                idle.append(key)
                continue
            # An expiry that stays as it is spares the index.
            expiry = min(one.expiry(self.now), before[0] if before[0] > self.now else 2**62)
            if (after := (expiry, _encode(one).decode())) != before:
                rows.append((key, *after))
        self._tx.upsert_many(semaphores, rows)
        if idle:
            self._tx.transfer(_DELETE, {"keys": idle})

    def openings(self) -> dict[str, float]:
        moments = ((key, one.opens_at()) for key, one in self.of(Slots).items() if one.windows)
        return {key: (moment - self.now) / 1e6 for key, moment in moments if moment}

    def _hold(self, fetch: Fetch, keys: list[str]) -> None:
        rows = self._tx.fetch(fetch, keys)
        self.now = self._tx.now()
        for key, expiry, state in rows:
            self._stored[key] = (expiry, state)
            self.held[key] = one = decode(state)
            one.catch_up(self.now)

    def _next_in_line(self) -> list[str]:
        wanted = [
            (one, some) for one in self.of(Slots).values() if one.lines and (some := one.to_call())
        ]
        if not wanted:
            return []
        firsts = defaultdict(list)
        counts = {line: count + 1 for _, some in wanted for line, count in some.items()}
        for line, priority, due_at, job in self._tx.firsts(_WAITERS, counts):
            firsts[line].append((priority, due_at, job))
        return [job for slots, some in wanted for job in slots.call(some, firsts, self.now)]

    def _next_in_groups(self) -> list[str]:
        headless = {key: one for key, one in self.of(Turn).items() if one.head is None}
        for key, _, job in (
            self._tx.firsts(_MEMBERS, dict.fromkeys(headless, 1)) if headless else ()
        ):
            headless[key].head = job
        return [one.head for one in headless.values() if one.head]
