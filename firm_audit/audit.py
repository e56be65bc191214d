"""The one object that an application holds."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TextIO, Unpack

from firm_audit import export as exporting
from firm_audit.eraser import Eraser
from firm_audit.migrations import MIGRATIONS
from firm_audit.model.draft import CorrelationId, Details, Entry, Scope
from firm_audit.model.event import Event
from firm_audit.model.formats import Format
from firm_audit.model.keyring import Keyring
from firm_audit.model.query import Filters, Query, place_of
from firm_audit.model.ref import Party
from firm_audit.model.seal import Checkpoint, read_checkpoints
from firm_audit.model.stats import Stats
from firm_audit.model.text import text
from firm_audit.model.verification import Verification
from firm_audit.reader import Progress, Reader
from firm_audit.recorder import Recorder
from firm_audit.roles.pruner import Pruner
from firm_audit.roles.sealer import Sealer
from firm_audit.scopes import Block
from firm_audit.settings import Settings, age, parse_keys
from firm_audit.store import survey
from firm_audit.verifier import Verifier
from firm_core import settings as settings_reader
from firm_core.borrowed import Conn
from firm_core.connector import Target
from firm_core.database import Database
from firm_core.errors import ConfigurationError
from firm_core.events import Events
from firm_core.frameworks import INSTANCES
from firm_core.offloading import Offloader, twin
from firm_core.quantities import Duration, page_size
from firm_core.upkeep import Upkeep
from firm_core.urls import Location
lazy from firm_audit.orm import listeners, registry

Secret = str | bytes

_STALL_TIMEOUT = 10
_LOOK_FOR_OLD_EVENTS = 60


class AuditLog:
    """An audit log in your own database. Thread-safe, safe across a fork, unconnected until used.

    `database` is a URL or an `Engine`. Without one it is `FIRM_DATABASE_URL`, then `DATABASE_URL`,
    then `sqlite:///firm.db`. Without `key` it is `FIRM_AUDIT_KEY`; of several, the first signs.
    `on_error` hears of errors that have no caller to be raised to.
    """

    def __init__(
        self,
        database: Target = None,
        *,
        key: Secret | Sequence[Secret] | None = None,
        on_error: Callable[[BaseException], object] | None = None,
        **settings: object,
    ) -> None:
        chosen = settings_reader.read(Settings, settings, beside=("database", "on_error"))
        if key is not None:
            sources = {**settings_reader.sources_of(chosen), "key": "code"}
            keyed = replace(chosen, key=parse_keys("key", key))
            chosen = settings_reader.with_sources(keyed, sources)
        self.settings = chosen
        self._events = events = Events("firm.audit", {}, on_error)
        self._database = Database(
            database,
            MIGRATIONS,
            events,
            pool_size=chosen.pool_size,
            timeout=chosen.timeout,
            stall_timeout=_STALL_TIMEOUT,
            notify=False,
        )
        self._keyring = Keyring(chosen.key, chosen.signed_after)
        self._reader = Reader(self._database.read)
        self._recorder = Recorder(self._database, self._keyring, self._wrote)
        self._sealer = Sealer(self._database, self._keyring, events, chosen.timeout)
        self._pruner = Pruner(self._database, self._recorder, self._sealer, chosen)
        upkeep = partial(Upkeep, events=events, timeout=chosen.timeout)
        self._upkeeps = []
        if chosen.seal:
            self._upkeeps.append(upkeep("sealer", self._sealer.seal, delay=chosen.seal_interval))
        if chosen.prune and chosen.retention:
            delay = min(chosen.prune_interval, _LOOK_FOR_OLD_EVENTS)
            self._upkeeps.append(upkeep("pruner", self._pruner.prune_if_due, delay=delay))
        settings_reader.report_strays(Settings, events.log)
        INSTANCES.add(self)

    @property
    def _offload(self) -> Offloader:
        return self._database.offload

    @property
    def _databases(self) -> list[Database]:
        return [self._database]

    def _move_to(self, target: Target | Location) -> None:
        self.close()
        self._database.move_to(target)
        self._sealer.forget()

    def __repr__(self) -> str:
        return f"<AuditLog on {self._database.connector.shown}>"

    def _wrote(self) -> None:
        for upkeep in self._upkeeps:
            upkeep.wrote(0)

    # Recording. With `conn`, an event exists only if that transaction commits.

    def record(self, action: str, *, conn: Conn = None, **details: Unpack[Details]) -> str:
        """Add an event, exactly once, and return its `uid`."""
        return self._recorder.one(action, details, conn)

    async def arecord(self, action: str, *, conn: Conn = None, **details: Unpack[Details]) -> str:
        """`record`, without blocking the event loop."""
        return await self._recorder.aone(action, details, conn)

    def record_many(self, entries: Iterable[Entry], *, conn: Conn = None) -> int:
        """Add all of these in their order, or none. Each is a dict of `record`'s arguments."""
        return self._recorder.many(entries, conn)

    async def arecord_many(self, entries: Iterable[Entry], *, conn: Conn = None) -> int:
        """`record_many`, without blocking the event loop. `entries` is read on a thread."""
        return await self._recorder.amany(entries, conn)

    def context(
        self,
        *,
        actor: Party = None,
        correlation_id: CorrelationId | None = None,
        context: Mapping[str, object] | None = None,
    ) -> Block:
        """A block whose events get these, unless they have their own. An inner block adds to it.

        `actor` may be a function, which is asked at each event: for a user who is known only later.
        """
        return Block(self._recorder.scopes, Scope.checked(actor, correlation_id, context))

    def track[Model: type](
        self,
        model: Model,
        *,
        exclude: Iterable[str] = (),
        redact: Iterable[str] = (),
        reveal: Iterable[str] = (),
    ) -> Model:
        """Record what any session flushes of this class and its subclasses, in its transaction.

        Fields whose names say that they hold a secret are redacted, unless they are in `reveal`.
        A class has one log and one set of rules, so a later call takes the place of this one.
        """
        listeners.track(model, self._recorder, exclude=exclude, redact=redact, reveal=reveal)
        return model

    def untrack(self, model: type) -> None:
        registry.remove(model)

    # Reading

    def history(
        self, *, limit: int = 100, before: Event | str | None = None, **filters: Unpack[Filters]
    ) -> list[Event]:
        """Matching events, newest first. For the next page, pass the last one as `before`."""
        limit = page_size(limit, "Go on with before=, or use export.")
        reader = Reader(self._database.read_as_caller)
        rows = reader.newest(Query.of(filters), limit, place_of(before))
        return [row.opened() for row in rows]

    def export(
        self,
        file: TextIO | str | os.PathLike[str],
        *,
        format: Format | None = None,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Write the matching events to a text file or a path, oldest first, and count them.

        The format is JSON Lines, unless it is given or the path ends in `.csv`.
        """
        return exporting.export(self._reader, Query.of(filters), file, format, progress)

    # Proving

    def seal(self, *, progress: Progress | None = None) -> int:
        """Chain all that has committed, now. Returns how many events this call sealed."""
        return self._sealer.seal(lambda: True, progress)

    def checkpoint(self) -> str:
        """Seal, and return a line to keep outside the database and give to a later `verify`."""
        self.seal()
        position, its_hash, _ = self._sealer.head()
        return str(Checkpoint(position, its_hash))

    def verify(
        self,
        checkpoint: str | Iterable[str] | None = None,
        *,
        after: int = 0,
        progress: Progress | None = None,
    ) -> Verification:
        """Check every event, or those `after` a position. It only reads, and holds up nobody."""
        if not (type(after) is int and 0 <= after < 2**62):
            raise ConfigurationError(f"after must be a position, an int, not {after!r:.80}.")
        verifier = Verifier(self._reader, self._keyring, read_checkpoints(checkpoint), after)
        return verifier.run(progress or _unheard)

    # Removing. Both are recorded, and leave a log that verifies.

    def prune(
        self,
        older_than: Duration | None = None,
        *,
        force: bool = False,
        progress: Progress | None = None,
    ) -> int:
        """Delete the events that are older than this, or than `retention`, and count them.

        It stops at an event that fails verification and raises `Tampered`, unless `force`.
        """
        kept = self.settings.retention if older_than is None else age("older_than", older_than)
        if kept is None:
            return 0
        return self._pruner.prune(kept, lambda: True, progress or _unheard, force=force)

    def erase(
        self,
        person: Party,
        *more: Party,
        reason: str | None = None,
        progress: Progress | None = None,
    ) -> int:
        """Remove them from the events whose actor or subject they are, and count those.

        The events lose their data, context and correlation id too. `reason` is kept for good.
        """
        if reason is not None:
            text("reason", str(reason))
        eraser = Eraser(self._recorder, [person, *more], reason)
        self.seal()  # which refuses a wrong key
        erased = eraser.run(self._database, progress)
        self.seal()
        return erased

    # Looking after it

    def stats(self) -> Stats:
        """The size of the log, at a cost that does not grow with it."""
        return self._database.read(survey.stats)

    def migrate(self) -> list[str]:
        """Create or update the tables, and return the revisions applied. Safe to run at once."""
        return self._database.migrate()

    def close(self) -> None:
        """Seal what is owed, and end the threads and connections. An engine is left as it is."""
        for upkeep in self._upkeeps:
            upkeep.close()
        self._database.close()

    ahistory = twin(history)
    aexport = twin(export)
    aseal = twin(seal)
    acheckpoint = twin(checkpoint)
    averify = twin(verify)
    aprune = twin(prune)
    aerase = twin(erase)
    astats = twin(stats)
    amigrate = twin(migrate)


def _unheard(done: int, total: int) -> None:
    pass
