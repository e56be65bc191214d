"""The log's records of its own prunes and erasures. Without one, what is gone has been stolen."""

from typing import Any

from firm_audit.errors import Tampered
from firm_audit.model import proof
from firm_audit.model.event import ERASED, PRUNED, Row
from firm_audit.model.keyring import Keyring
from firm_audit.model.query import FAR, Query
from firm_audit.reader import Reader

_MEMORY = 16 * 2**20


class Vouchers:
    def __init__(self, reader: Reader, keyring: Keyring) -> None:
        self._reader = reader
        self._keyring = keyring
        self._erasures: dict[str, dict[str, str]] = {}
        self._room = _MEMORY

    def check_mark(self, trimmed: int) -> None:
        """Raise unless a prune was recorded that goes as far as the mark."""
        reach = 0
        for row in self._reader.newest(Query({"action": PRUNED}), FAR) if trimmed else ():
            through = self._data_of(row).get("through")
            if type(through) is int and (row.position is None or row.position > through):
                reach = max(reach, through)
            if reach >= trimmed:
                break
        if not 0 <= trimmed <= reach:
            raise Tampered(
                f"The events from position {reach + 1} to {trimmed} are marked as pruned, "
                "but no such prune was recorded.",
                reach + 1,
            )

    def erased_parts(self, row: Row) -> set[str]:
        """The parts of `row` that are recorded as erased."""
        listed = self._erasure(row.erased_by) if row.erased_by else {}
        return {part for part, uids in listed.items() if row.uid in uids}

    def _erasure(self, uid: str) -> dict[str, str]:
        if (found := self._erasures.get(uid)) is None:
            if self._room < 0:
                self._erasures, self._room = {}, _MEMORY
            found = self._erasures[uid] = self._read_erasure(uid)
            self._room -= 500 + sum(map(len, found.values()))
        return found

    def _read_erasure(self, uid: str) -> dict[str, str]:
        for row in self._reader.newest(Query({"uid": uid, "action": ERASED}), 1):
            data = self._data_of(row)
            return {part: str(data.get(part)) for part in proof.PARTS}  # text takes least memory
        return {}

    def _data_of(self, row: Row) -> dict[str, Any]:
        if flaw := self._keyring.flaw(proof.content_of(row), row.signature, row.position):
            raise Tampered(f"{row.label} {flaw}.", row.position)
        data = row.opened().data
        return data if isinstance(data, dict) else {}
