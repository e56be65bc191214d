"""Removes a person from the events that name them, and records which parts have gone."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from firm_audit.model import proof
from firm_audit.model.event import ERASED, PRUNED, Row
from firm_audit.model.query import Query
from firm_audit.model.ref import Party, columns_of
from firm_audit.reader import Progress, Reader
from firm_audit.recorder import Recorder
from firm_audit.store import erase, read, record
from firm_audit.store.order import SEQUENCER
from firm_audit.vouchers import Vouchers
from firm_core.batches import batches
from firm_core.database import Database
from firm_core.transactions import Transaction

_ROLES = ("actor", "subject")
_BATCH = 250


class Eraser:
    """For one run. Each batch commits with its record, so it can be stopped at any point."""

    def __init__(self, recorder: Recorder, parties: Sequence[Party], reason: str | None) -> None:
        self._recorder = recorder
        self._people = {columns_of(party, "person")[:2] for party in parties}
        self._reason = reason
        # The record of someone who erases themselves must not bring them back.
        actor = recorder.scopes.current().actor
        self._is_own_doing = actor is not None and columns_of(actor, "actor")[:2] in self._people

    def run(self, database: Database, progress: Progress | None) -> int:
        queries = [
            Query({f"{role}_type": kind, f"{role}_id": key})
            for kind, key in sorted(self._people)
            for role in _ROLES
        ]
        counts = (database.read(partial(read.count, query=query)) for query in queries)
        erased, total = 0, sum(counts) if progress else 0
        for query in queries:
            while count := database.write(partial(self._some, query=query), wake=True):
                erased += count
                if progress:
                    progress(erased, max(erased, total))
        return erased

    def _some(self, tx: Transaction, query: Query) -> int:
        SEQUENCER.lock(tx)  # against a prune, and another erasure of the same events
        reader = Reader.within(tx)
        found = read.by_time(tx, query, None, _BATCH, newest_first=False)
        rows = list(reader.in_full(next(batches(found, lambda row: row.size), [])))
        if not rows:
            return 0
        keyring = self._recorder.keyring
        vouchers = Vouchers(reader, keyring)
        going = [(row, self._parts_of(row)) for row in rows]
        listed: dict[str, list[str]] = {part: [] for part in proof.PARTS}
        for row, parts in going:
            # The record vouches for no changed event, and no earlier erasure that had none.
            if keyring.flaw(proof.content_of(row), row.signature, row.position):
                continue
            for part in set(chain(parts, vouchers.erased_parts(row))):
                listed[part].append(row.uid)
        data = {**listed, "reason": self._reason}
        draft = self._recorder.own_draft(ERASED, data, anonymous=self._is_own_doing)
        record.one(tx, draft)
        erase.rewrite(tx, (proof.without(row, parts, draft.uid) for row, parts in going))
        return len(rows)

    def _parts_of(self, row: Row) -> list[str]:
        named = {
            "actor": (row.actor_type, row.actor_id),
            "subject": (row.subject_type, row.subject_id),
        }
        roles = [role for role in _ROLES if named[role] in self._people]
        return roles if row.action in (PRUNED, ERASED) else [*roles, "details"]
