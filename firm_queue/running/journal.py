"""A run's steps and cursors, and its own commit. Each write holds only while the claim does."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from firm_core.borrowed import Conn
from firm_core.errors import ConfigurationError, DatabaseUnavailable, UnstorableValue
from firm_core.lending import Connection
from firm_core.lent import Lent
from firm_core.names import checked_name
from firm_core.transactions import Transaction
from firm_queue.errors import Interrupted, UnstorableStep
from firm_queue.model.note import Kind, Note, Returned
from firm_queue.model.outcome import Claim
from firm_queue.running.host import heed_stop, host_of
from firm_queue.store import fates, notes


class Journal:
    """What earlier runs have saved, and what this one has done. It does not hold its claim."""

    def __init__(self) -> None:
        self.saved: dict[tuple[Kind, str], str] | None = None
        self.passed: set[str] = set()
        #: Cursors that were last written in a caller's transaction, which may have rolled back.
        self.unsure: set[str] = set()
        self.has_committed = False
        #: Its transaction, while that is open.
        self.lent: Callable[[], Lent | None] = lambda: None

    @staticmethod
    def of(claim: Claim) -> Journal:
        journal: Journal = claim.journal or Journal()
        claim.journal = journal
        return journal


def load(claim: Claim) -> dict[tuple[Kind, str], str]:
    journal = Journal.of(claim)
    if journal.saved is None:
        found = host_of(claim).database.read(partial(notes.of_jobs, ids=[claim.id]))
        journal.saved = {(one.kind, one.name): one.value for one in found.get(claim.id, ())}
    return journal.saved


async def aload(claim: Claim) -> None:
    if Journal.of(claim).saved is None:
        await host_of(claim).database.offload(load, claim)


class Step:
    def __init__(self, claim: Claim, name: str, function: Callable[..., Any]) -> None:
        heed_stop(claim)
        self._claim = claim
        self._name = name = checked_name("step name", name)
        if not callable(function):
            raise ConfigurationError(f"The step {name!r} needs a function, not its result.")
        self._returned = Returned(f"The result of the step {name!r}", function)
        self._passed = Journal.of(claim).passed
        if name in self._passed:
            raise ConfigurationError(
                f"This run has already passed a step called {name!r}, and would skip this one. "
                "In a loop, put the item into the name, or use a cursor."
            )
        self._saved = load(claim).get(("step", name))

    @property
    def is_saved(self) -> bool:
        return self._saved is not None

    def skip(self) -> Any:
        self._passed.add(self._name)
        return self._returned.decode(self._saved or "")

    def save(self, value: object) -> None:
        try:
            note = Note("step", self._name, self._returned.encode(value))
        except UnstorableValue as error:
            raise UnstorableStep(f"{error}. The step has run, so the job is not retried.") from None
        try:
            _Write.of(self._claim, note).run(None)
        except DatabaseUnavailable:
            self._claim.note(note)  # it has happened, so it goes with the outcome
            raise
        self._passed.add(self._name)


class Cursor:
    """A job's place in a long loop. A later run of the job starts from the last one saved."""

    def __init__(self, claim: Claim, name: str, start: Any) -> None:
        self._claim = claim
        self._name = name = checked_name("cursor name", name)
        self._returned = Returned(f"The cursor {name!r}")
        self._start = start
        self._unsure = Journal.of(claim).unsure

    @property
    def value(self) -> Any:
        """What has last been saved. After an `advance` with `conn`, it reads the database."""
        if self._name in self._unsure:
            self._read()
        saved = load(self._claim).get(("cursor", self._name))
        return self._start if saved is None else self._returned.decode(saved)

    async def avalue(self) -> Any:
        """`value`, without blocking the event loop."""
        return await host_of(self._claim).database.offload(lambda: self.value)

    def advance(self, value: Any, *, conn: Conn = None) -> None:
        """Save `value`. With `conn`, it commits with your writes: call it last in the block."""
        conn = host_of(self._claim).database.joined(conn)
        self._write(value, conn).run(conn)

    async def aadvance(self, value: Any, *, conn: Conn = None) -> None:
        conn = await host_of(self._claim).database.ajoined(conn)
        await self._write(value, conn).arun(conn)

    def _write(self, value: Any, conn: Conn) -> _Write:
        note = Note("cursor", self._name, self._returned.encode(value))
        (self._unsure.discard if conn is None else self._unsure.add)(self._name)
        return _Write.of(self._claim, note)

    def _read(self) -> None:
        saved, key = load(self._claim), self._name
        read = partial(notes.value, job_id=self._claim.id, kind="cursor", name=key)
        text = host_of(self._claim).database.read_as_caller(read)
        if text is None:
            saved.pop(("cursor", key), None)
        else:
            saved["cursor", key] = text


def finish(claim: Claim, conn: Conn) -> None:
    _Write.last(claim, conn).run(conn)


async def afinish(claim: Claim, conn: Conn) -> None:
    await _Write.last(claim, conn).arun(conn)


def transaction(claim: Claim) -> Lent:
    journal = Journal.of(claim)
    if journal.has_committed or ((other := journal.lent()) and other.is_open):
        raise _second_commit()
    lent = Lent(host_of(claim).database.lender, _Borrower(claim))
    journal.lent = weakref.ref(lent)
    return lent


def abort(claim: Claim) -> None:
    """End the job's transaction, if it is in one."""
    if claim.journal and (lent := claim.journal.lent()):
        lent.abort()


class _Borrower(NamedTuple):
    claim: Claim

    def heed(self) -> None:
        heed_stop(self.claim)

    def write_last(self, conn: Connection) -> None:
        finish(self.claim, conn)

    def committed(self) -> None:
        Journal.of(self.claim).has_committed = True


def _second_commit() -> ConfigurationError:
    return ConfigurationError(
        "A job has one transaction() or finish(), whose commit finishes it. "
        "For several transactions, use a cursor and advance(..., conn=)."
    )


class _Write:
    """`work` returns False if the claim is gone. Raising then rolls the caller's writes back."""

    def __init__(
        self, claim: Claim, work: Callable[[Transaction], bool], note: Note | None = None
    ) -> None:
        heed_stop(claim)
        self._claim = claim
        self._database = host_of(claim).database
        self._work = work
        self._note = note

    @classmethod
    def of(cls, claim: Claim, note: Note) -> _Write:
        is_new = _is_new(claim, note)

        def work(tx: Transaction) -> bool:
            if held := fates.hold(tx, claim.id, host_of(claim).worker_id, got_further=is_new):
                notes.write(tx, [(claim.id, note)])
            return held

        return cls(claim, work, note)

    @classmethod
    def last(cls, claim: Claim, conn: Conn) -> _Write:
        if conn is None:
            raise ConfigurationError("finish needs the conn= whose transaction it is to join.")

        def work(tx: Transaction) -> bool:
            worker_id = host_of(claim).worker_id
            if not (is_ours := fates.commit(tx, claim.id, worker_id)) and fates.has_committed(
                tx, claim.id, worker_id
            ):
                raise _second_commit()
            return is_ours

        return cls(claim, work)

    def run(self, conn: Conn) -> None:
        self._end(self._database.write(self._work, conn=conn))

    async def arun(self, conn: Conn) -> None:
        self._end(await self._database.awrite(self._work, conn=conn))

    def _end(self, is_held: bool) -> None:
        if not is_held:
            raise Interrupted
        if note := self._note:
            if _is_new(self._claim, note):
                self._claim.crashes = 0
            load(self._claim)[note.kind, note.name] = note.value


def _is_new(claim: Claim, note: Note) -> bool:
    return load(claim).get((note.kind, note.name)) != note.value
