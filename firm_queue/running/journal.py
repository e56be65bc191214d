"""A run's steps and cursors, and its own commit. Each write holds only while the claim does."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from firm_core.borrowed import Conn
from firm_core.errors import ConfigurationError, DatabaseUnavailable
from firm_core.lending import Lent
from firm_core.names import checked_name
from firm_core.transactions import Transaction
from firm_queue.errors import Interrupted
from firm_queue.model.note import Kind, Note, Returned
from firm_queue.model.outcome import Claim
from firm_queue.running.host import heed_stop, host_of
from firm_queue.store import fates, notes


class Journal:
    """What earlier runs have saved, and what this one has done. It does not hold its claim."""

    def __init__(self) -> None:
        self.saved: dict[tuple[Kind, str], str] | None = None
        self.passed: set[str] = set()
        self.has_committed = False

    @staticmethod
    def of(claim: Claim) -> "Journal":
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
        note = Note("step", self._name, self._returned.encode(value))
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
        saved = load(claim).get(("cursor", name))
        self.value: Any = start if saved is None else self._returned.decode(saved)

    def advance(self, value: Any, *, conn: Conn = None) -> None:
        """Save `value`. With `conn`, it commits with your writes: call it last in the block."""
        self._write(value).run(conn)
        self.value = value

    async def aadvance(self, value: Any, *, conn: Conn = None) -> None:
        await self._write(value).arun(conn)
        self.value = value

    def _write(self, value: Any) -> "_Write":
        return _Write.of(self._claim, Note("cursor", self._name, self._returned.encode(value)))


def finish(claim: Claim, conn: Conn) -> None:
    _Write.last(claim, conn).run(conn)


async def afinish(claim: Claim, conn: Conn) -> None:
    await _Write.last(claim, conn).arun(conn)


def transaction(claim: Claim) -> Lent:
    journal = Journal.of(claim)
    if journal.has_committed:
        raise ConfigurationError(
            "This job's transaction has committed, which finished the job. "
            "For several transactions, use a cursor and advance(..., conn=)."
        )

    def committed() -> None:
        journal.has_committed = True

    return Lent(host_of(claim).database.lender.transaction(partial(finish, claim), committed))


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
    def of(cls, claim: Claim, note: Note) -> "_Write":
        is_new = load(claim).get((note.kind, note.name)) != note.value

        def work(tx: Transaction) -> bool:
            if held := fates.hold(tx, claim.id, host_of(claim).worker_id, got_further=is_new):
                notes.write(tx, [(claim.id, note)])
            return held

        return cls(claim, work, note)

    @classmethod
    def last(cls, claim: Claim, conn: Conn) -> "_Write":
        if conn is None:
            raise ConfigurationError("finish needs the conn= whose transaction it is to join.")
        return cls(
            claim, partial(fates.commit, job_id=claim.id, worker_id=host_of(claim).worker_id)
        )

    def run(self, conn: Conn) -> None:
        self._end(self._database.write(self._work, conn=conn))

    async def arun(self, conn: Conn) -> None:
        self._end(await self._database.awrite(self._work, conn=conn))

    def _end(self, is_held: bool) -> None:
        if not is_held:
            self._lose()
        if note := self._note:
            saved = load(self._claim)
            if saved.get((note.kind, note.name)) != note.value:
                self._claim.crashes = 0
            saved[note.kind, note.name] = note.value

    def _lose(self) -> NoReturn:
        self._claim.stop = self._claim.stop or "lost"
        raise Interrupted
