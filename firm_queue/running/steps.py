"""Steps and cursors, from which a later run of the job goes on."""

from collections.abc import Callable
from functools import partial
from typing import Any

from firm_core.borrowed import Conn
from firm_core.errors import ConfigurationError, DatabaseUnavailable, UnstorableValue
from firm_core.names import checked_name
from firm_core.transactions import Transaction
from firm_queue.errors import UnstorableStep
from firm_queue.model.note import Note, Returned
from firm_queue.model.outcome import Claim
from firm_queue.running.host import heed_stop, host_of
from firm_queue.running.journal import HeldWrite, Journal, load
from firm_queue.store import fates, notes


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
            _Saving(self._claim, note).run(None)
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

    def _write(self, value: Any, conn: Conn) -> _Saving:
        note = Note("cursor", self._name, self._returned.encode(value))
        (self._unsure.discard if conn is None else self._unsure.add)(self._name)
        return _Saving(self._claim, note)

    def _read(self) -> None:
        saved, key = load(self._claim), self._name
        read = partial(notes.value, job_id=self._claim.id, kind="cursor", name=key)
        text = host_of(self._claim).database.read_as_caller(read)
        if text is None:
            saved.pop(("cursor", key), None)
        else:
            saved["cursor", key] = text


class _Saving(HeldWrite):
    def __init__(self, claim: Claim, note: Note) -> None:
        self._claim = claim
        self._note = note
        self._is_new = is_new = load(claim).get((note.kind, note.name)) != note.value

        def save(tx: Transaction) -> bool:  # no method, as a cycle would keep each value alive
            if held := fates.hold(tx, claim.id, host_of(claim).worker_id, got_further=is_new):
                notes.write(tx, [(claim.id, note)])
            return held

        super().__init__(claim, save)

    def _end(self, is_held: bool) -> None:
        super()._end(is_held)
        if self._is_new:
            self._claim.crashes = 0
        load(self._claim)[self._note.kind, self._note.name] = self._note.value
