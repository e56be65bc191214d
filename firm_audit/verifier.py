"""Checks the whole log, and says what is beyond its proof. It only reads."""

from collections.abc import Iterator, Sequence
from functools import partial

from firm_audit.errors import Tampered
from firm_audit.model import proof
from firm_audit.model.keyring import Keyring
from firm_audit.model.seal import Checkpoint
from firm_audit.model.verification import Verification
from firm_audit.reader import PAGE, Progress, Reader
from firm_audit.store import seal, survey
from firm_audit.store.order import SEQUENCER
from firm_audit.walk import Walk
from firm_core.text import counted


class Verifier:
    """For one run."""

    def __init__(
        self, reader: Reader, keyring: Keyring, checkpoints: Sequence[Checkpoint], after: int
    ) -> None:
        self._reader = reader
        self._keyring = keyring
        self._checkpoints = checkpoints
        self._after = after
        self._walk = Walk(reader, keyring, checkpoints)
        self._verified = self._erased = 0

    def run(self, progress: Progress) -> Verification:
        # What is sealed after this read counts as unsealed, so no writer can cause an alarm.
        head = self._reader.run(seal.head)
        unsealed = self._reader.run(partial(survey.unsealed, sealed=head.position))
        found = None
        try:
            self._check_sealed(head.position, progress)
            self._check_unsealed()
        except Tampered as tampered:
            found = tampered
        return Verification(
            ok=found is None,
            problem=str(found) if found else None,
            position=found.position if found else None,
            verified=self._verified,
            erased=self._erased,
            unsealed=unsealed,
            pruned=self._walk.trimmed,
            checkpoint=None if found else str(Checkpoint(head.position, head.hash)),
            unproven=tuple(self._unproven(head.position, unsealed, failed=found is not None)),
        )

    def _check_sealed(self, sealed: int, progress: Progress) -> None:
        walk = self._walk
        walk.start(self._after)
        start = walk.position
        for self._verified, _ in enumerate(walk.sealed(sealed), start=1):
            self._erased = walk.erased
            if self._verified % PAGE == 0:
                progress(walk.position - start, sealed - start)
        if walk.to_come and (last := walk.to_come[-1].position) > sealed:
            raise Tampered(
                f"The chain ends at position {sealed}, but a checkpoint has it reach {last}. "
                "The log has been cut off or reset, or this is another log.",
                sealed + 1,
            )

    def _check_unsealed(self) -> None:
        # In this order, an event that gets its position meanwhile is seen twice and not never.
        if (last := self._reader.run(SEQUENCER.horizon).waiting) is not None:
            for row in self._reader.waiting(last):
                self._walk.check(row, proof.content_of(row))
        for _ in self._walk.unsealed(self._reader.run(SEQUENCER.horizon).head):
            pass
        key, position = self._reader.run(survey.a_copy) or (None, None)
        if key is not None and not 0 < (position or 0) <= self._after:
            raise Tampered(f"The event with id {key} is a copy of an earlier one.", position)

    def _unproven(self, sealed: int, unsealed: int, *, failed: bool) -> Iterator[str]:
        walk = self._walk
        if failed:
            yield "Nothing past the problem has been checked."
        if self._after:
            yield f"Nothing up to position {self._after} has been checked."
        if not self._keyring:
            yield "Without a key, whoever can write to the database could have made a new chain."
        elif (unsigned := self._keyring.signed_after) > walk.trimmed:
            yield f"Up to position {unsigned}, no signature has been checked: see signed_after."
        passed_over = [*walk.passed_over, *(() if failed else walk.to_come)]
        if passed_over:
            yield (
                f"The checkpoint at position {passed_over[-1].position}, and any before it, could "
                "not be compared: that part of the log is pruned or was left out."
            )
        if len(passed_over) == len(self._checkpoints):
            yield "Without a checkpoint, a cut-off tail or a reset would not show."
        elif (last := self._checkpoints[-1].position) < sealed:
            yield f"Past the checkpoint at position {last}, a cut-off tail would not show."
        if unsealed:
            yield f"With {counted(unsealed, 'event')} not sealed yet, one may be deleted unseen."
        if walk.late:
            yield (
                f"{counted(walk.late, 'event')}, the first at position {walk.first_late}, waited "
                "over an hour for a seal. No sealer ran, or the seals there were made anew."
            )
