"""Chains the committed events, in the order of their positions."""

from collections.abc import Callable
from functools import partial

from firm_audit.errors import KeyNeeded, Tampered
from firm_audit.model import proof
from firm_audit.model.keyring import Keyring
from firm_audit.model.seal import SEAL_SIZE, Seal
from firm_audit.reader import Progress, Reader
from firm_audit.store import read, seal, survey
from firm_audit.store.order import SEQUENCER
from firm_audit.store.seal import Head
from firm_core.database import Database
from firm_core.events import Events
from firm_core.sequencer import Horizon


class Sealer:
    """Any number may run at once. One that loses a race for the next seal starts over."""

    def __init__(self, database: Database, keyring: Keyring, events: Events, within: float) -> None:
        self._database = database
        self._keyring = keyring
        self._events = events
        self._within = within
        self._reader = Reader(partial(database.read, within=within))
        self._seen = Head()

    def seal(self, goes_on: Callable[[], bool], progress: Progress | None = None) -> int:
        """One whole round. Returns how many events it sealed."""
        sealed, head = 0, self.head()
        total = self._reader.run(partial(survey.unsealed, sealed=head.position)) if progress else 0
        for horizon in SEQUENCER.steps(self._database, self._within):
            while head.position < horizon.head and (link := self._next(head, horizon)):
                if self._database.write(partial(seal.add, seal=link), within=self._within):
                    sealed += link.last_position - link.first_position + 1
                head = self.head()
                if progress:
                    progress(sealed, max(sealed, total))
                if not goes_on():
                    return sealed
            if not goes_on():
                break
        return sealed

    def head(self) -> Head:
        seen, head = self._seen, self._reader.run(seal.head)
        self._seen = seen if self._database.confining() else head  # which may yet roll back
        if head != seen and head.position <= seen.position:
            problem = (
                f"The chain ends at position {head.position}, and no longer has the seal that "
                f"this process saw at {seen.position}. It has been cut off, reset or restored."
            )
            self._events.error("The sealer goes on", Tampered(problem, head.position + 1))
        self._require_key(head.signature, head.position)
        return head

    def forget(self) -> None:
        self._seen = Head()

    def _next(self, head: Head, horizon: Horizon) -> Seal | None:
        """Over positions that follow each other. What is amiss with them is for `verify` to say."""
        after = max(head.position, horizon.trimmed)
        rows = self._reader.run(lambda tx: read.by_position(tx, after, horizon.head, SEAL_SIZE))
        first, leaves = 0, list[bytes]()
        for row in self._reader.in_full(rows):
            first = first or row.position or 0
            if row.position != first + len(leaves):
                break
            if head.signature is None:
                self._require_key(row.signature, row.position)
            leaves.append(proof.leaf(row, proof.content_of(row)))
        if not leaves:
            return None
        now = self._reader.run(lambda tx: tx.now())
        return Seal.over(leaves, first, head.hash, now, self._keyring)

    def _require_key(self, signature: str | None, position: int) -> None:
        """A seal under a wrong key, or none, would fail every later `verify`."""
        if self._keyring.lacks_key_for(signature, position):
            raise KeyNeeded(
                f"At position {position} the audit log is signed with a key that was not given. "
                "Add it to key= or FIRM_AUDIT_KEY. If it is lost, set signed_after."
            )
