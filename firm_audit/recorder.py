"""Turns what callers say into drafts, and writes those in their transaction or in ours."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from firm_audit.model.draft import (
    Details,
    Draft,
    Entry,
    Said,
    Scope,
    checked,
    encoded,
    signed,
    size_of,
)
from firm_audit.model.keyring import Keyring
from firm_audit.model.ref import is_pending
from firm_audit.scopes import Block, Scopes
from firm_audit.store import record
from firm_core import borrowed
from firm_core.batches import batches
from firm_core.borrowed import Conn
from firm_core.database import Database
from firm_core.errors import ConfigurationError, FirmError
from firm_core.owned import Mode
from firm_core.spool import Spool
from firm_core.text import refuse_unknown

_CHUNK = 1000
_DETAILS, _ENTRY = Details.__annotations__, Entry.__annotations__


class Recorder:
    def __init__(self, database: Database, keyring: Keyring, wrote: Callable[[], None]) -> None:
        self.keyring = keyring
        self.scopes = Scopes()
        self._database = database
        self._wrote = wrote
        # A caller may commit long after the write. In autocommit, only the write is heard of.
        database.wakeups.after_own_commits(wrote)

    def one(self, action: str, details: Details, conn: Conn) -> str:
        scope, conn = self.scopes.current().settled(), self._database.joined(conn)
        if conn is not None and _needs_flush(details, scope):
            _flush(borrowed.resolve(conn))
        made = self._draft(scope, action, details)
        work = partial(record.one, draft=made)
        self._database.write(work, conn=conn, mode=Mode.AUTOCOMMIT, wake=conn is not None)
        self._wrote()
        return made.uid

    async def aone(self, action: str, details: Details, conn: Conn) -> str:
        scope, conn = await self.scopes.current().asettled(), await self._database.ajoined(conn)
        if conn is not None and _needs_flush(details, scope):
            await borrowed.call_with(borrowed.resolve(conn), _flush, self._database.offload)
        made = self._draft(scope, action, details)
        work = partial(record.one, draft=made)
        await self._database.awrite(work, conn=conn, mode=Mode.AUTOCOMMIT, wake=True)
        self._wrote()
        return made.uid

    def many(self, entries: Iterable[Entry], conn: Conn) -> int:
        _flush(conn := borrowed.resolve(self._database.joined(conn)))
        spool = self._spooled(entries)
        self._write(spool.chunks, conn)
        return len(spool)

    async def amany(self, entries: Iterable[Entry], conn: Conn) -> int:
        database = self._database
        if getattr(conn := borrowed.resolve(await database.ajoined(conn)), "new", None):
            await borrowed.call_with(conn, _flush, database.offload)
        with Block(self.scopes, await self.scopes.current().asettled()):
            spool = await database.offload(self._spooled, entries)
        await database.awrite(lambda tx: record.many(tx, spool.chunks()), conn=conn, wake=True)
        self._wrote()
        return len(spool)

    def write(self, events: Sequence[Said], conn: Conn) -> None:
        chunks = list(self._signed(events))
        self._write(lambda: chunks, conn)

    def own_draft(self, action: str, data: object, *, anonymous: bool = False) -> Draft:
        """It gets no context, because its details can never be erased."""
        scope = Scope(None if anonymous else self.scopes.current().actor)
        return signed(self.keyring, [encoded(scope, action, {"data": data})])[0]

    def _draft(self, scope: Scope, action: str, details: Details) -> Draft:
        refuse_unknown("option", details, _DETAILS)
        return signed(self.keyring, [checked(scope, action, details)])[0]

    def _spooled(self, entries: Iterable[Entry]) -> Spool[Draft]:
        spool = Spool(Draft)
        for chunk in self._signed(self._checked(entries)):
            spool.add(chunk)
        return spool

    def _signed(self, events: Iterable[Said]) -> Iterator[list[Draft]]:
        return (signed(self.keyring, chunk) for chunk in batches(events, size_of, _CHUNK))

    def _write(self, chunks: Callable[[], Iterable[Sequence[Draft]]], conn: Conn) -> None:
        self._database.write(lambda tx: record.many(tx, chunks()), conn=conn, wake=True)
        self._wrote()

    def _checked(self, entries: Iterable[Entry]) -> Iterator[Said]:
        current = self.scopes.current
        for number, entry in enumerate(entries):
            try:
                if not (isinstance(entry, dict | Mapping) and "action" in entry):
                    raise ConfigurationError(
                        'record_many takes dicts such as {"action": "invoice.paid", "actor": user}.'
                    )
                refuse_unknown("key", entry, _ENTRY)
                yield checked(current(), entry["action"], entry)
            except FirmError as error:
                error.add_note(f"It is event {number} of record_many, which has written nothing.")
                raise


def _needs_flush(details: Details, scope: Scope) -> bool:
    return any(map(is_pending, (details.get("actor"), details.get("subject"), scope.actor)))


def _flush(conn: Conn) -> None:
    """Give a session's new objects their ids, unless we are called from within its flush."""
    if getattr(conn, "new", None) and not borrowed.is_async(conn) and not conn._flushing:
        conn.flush()
