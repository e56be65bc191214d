"""One pass over the log in the order of its positions, which raises at the first bad place."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from firm_audit.errors import Tampered
from firm_audit.model import proof
from firm_audit.model.event import Row
from firm_audit.model.keyring import Keyring
from firm_audit.model.proof import LEAF
from firm_audit.model.seal import GENESIS, SEAL_SIZE, Checkpoint, Seal
from firm_audit.reader import Reader
from firm_audit.store import read, survey
from firm_audit.store import seal as seals
from firm_audit.store.order import SEQUENCER
from firm_audit.vouchers import Vouchers
from firm_core import keys
from firm_core.ahead import ahead

#: A seal that comes this many microseconds after an event is worth a remark.
LATE = 3600 * 10**6

_WINDOW = SEAL_SIZE


class Walk:
    def __init__(
        self, reader: Reader, keyring: Keyring, checkpoints: Iterable[Checkpoint] = ()
    ) -> None:
        #: All is well up to here.
        self.position = 0
        self.trimmed = 0
        self.erased = 0
        #: How many events were sealed late, and the position of the first.
        self.late = self.first_late = 0
        #: The checkpoints that are yet to come, and those that lie before the start.
        self.to_come = deque(one for one in checkpoints if one.position)
        self.passed_over: list[Checkpoint] = []
        self._reader = reader
        self._keyring = keyring
        self._vouchers = Vouchers(reader, keyring)
        self._previous: str | None = None

    def start(self, after: int = 0) -> None:
        """Begin past the pruned events, or later."""
        trimmed, behind = self._reader.run(survey.mark)
        if trimmed is None:
            raise Tampered("The mark of how far the log is pruned is missing or broken.")
        if behind is not None and not 0 < behind <= after:
            raise Tampered(f"An event or a seal has been inserted at position {behind}.", behind)
        self.trimmed = trimmed
        if not 0 <= self.trimmed <= after:
            self._vouchers.check_mark(self.trimmed)
        self.position, self._previous = max(after, self.trimmed), None

    def sealed(self, through: int) -> Iterator[Row]:
        """The good events, up to the end of a seal."""
        return self._until(through, self._sealed)

    def unsealed(self, through: int) -> Iterator[Row]:
        """The good events that have a position and no seal."""
        return self._until(through, self._some_unsealed)

    def check(self, row: Row, content: bytes) -> None:
        """All that can be told of an event without its seal."""
        if not content:
            raise Tampered(f"{row.label} has broken salts.", row.position)
        if flaw := self._keyring.flaw(content, row.signature, row.position):
            raise Tampered(f"{row.label} {flaw}.", row.position)
        if (parts := proof.erased_parts(row)) or row.erased_by is not None:
            if not parts or parts != self._vouchers.erased_parts(row):
                raise Tampered(f"{row.label} is erased, but that was not recorded.", row.position)
            self.erased += 1

    def _until(self, through: int, step: Callable[[int], Iterator[Row]]) -> Iterator[Row]:
        while self.position < through:
            try:
                yield from step(through)
            except Tampered:
                if self._reader.run(SEQUENCER.trimmed) <= self.position:
                    raise
                self.start(self.position)  # a prune has overtaken us

    def _sealed(self, through: int) -> Iterator[Row]:
        for found, light in ahead(self._windows(self.position, through)):
            rows = self._reader.in_full(light)
            for seal in found:
                yield from self._of_seal(seal, rows)
            self._refuse_more(rows)
        if self.position < through:
            raise self._no_seal()

    def _windows(self, after: int, through: int) -> Iterator[tuple[list[Seal], list[Row]]]:
        def seals_after(start: int) -> list[Seal]:
            end = min(through, start + _WINDOW)
            return self._reader.run(lambda tx: seals.ending_between(tx, start, end))

        following = seals_after(after)
        while found := following:
            rows = self._rows(after, found[-1].last_position)  # the long read goes first
            following = seals_after(after := found[-1].last_position)
            yield found, rows

    def _of_seal(self, seal: Seal, rows: Iterator[Row]) -> Iterator[Row]:
        self._check_seal(seal)
        late, latest = keys.first_key_at(seal.sealed_at - LATE), seal.sealed_at + 24 * LATE
        first, leaves = seal.first_position, seal.leaves
        for position in range(self.position + 1, seal.last_position + 1):
            row = self._at(position, next(rows, None))
            content, offset = proof.content_of(row), (position - first) * LEAF
            if proof.leaf(row, content) != leaves[offset : offset + LEAF]:
                raise Tampered(f"{row.label} is not the one that was sealed there.", position)
            self.check(row, content)
            if type(row.created_at) is not int or not 0 < row.created_at < latest:
                raise Tampered(f"{row.label} has an impossible time.", position)
            if row.uid < late:
                self.late, self.first_late = self.late + 1, self.first_late or position
            self.position = position
            yield row

    def _some_unsealed(self, through: int) -> Iterator[Row]:
        through = min(through, self.position + _WINDOW)
        rows = self._reader.in_full(self._rows(self.position, through))
        for position in range(self.position + 1, through + 1):
            row = self._at(position, next(rows, None))
            self.check(row, proof.content_of(row))
            self.position = position
            yield row
        self._refuse_more(rows)

    def _rows(self, after: int, through: int) -> list[Row]:
        """With room for one too many."""
        return self._reader.run(
            lambda tx: read.by_position(tx, after, through, through - after + 1)
        )

    def _at(self, position: int, row: Row | None) -> Row:
        if row is not None and row.position == position:
            return row
        if row is None or (row.position or 0) > position:
            raise Tampered(f"The event at position {position} is missing.", position)
        raise _inserted(row)

    def _refuse_more(self, rows: Iterator[Row]) -> None:
        if row := next(rows, None):
            raise _inserted(row)

    def _check_seal(self, seal: Seal) -> None:
        first, doubted = seal.first_position, self.position + 1
        if flaw := seal.flaw(self._keyring):
            raise Tampered(f"{seal.label} {flaw}.", doubted)
        if first > doubted:
            raise self._no_seal()
        if self._previous is None:
            follows = (first == 1) == (seal.previous == GENESIS)
        else:
            follows = first == doubted and seal.previous == self._previous
        if not follows:
            raise Tampered(f"{seal.label} does not follow from the one before it.", doubted)
        while self.to_come and (checkpoint := self.to_come[0]).position <= seal.last_position:
            if checkpoint.position < first - 1:
                self.passed_over.append(checkpoint)
            elif checkpoint not in ((seal.last_position, seal.hash), (first - 1, seal.previous)):
                raise Tampered(
                    f"The log up to position {checkpoint.position} is not the one of the "
                    "checkpoint. It has been rewritten or reset, or this is another log.",
                    checkpoint.position,
                )
            self.to_come.popleft()
        self._previous = seal.hash

    def _no_seal(self) -> Tampered:
        position = self.position + 1
        return Tampered(f"The event at position {position}, or its seal, is missing.", position)


def _inserted(row: Row) -> Tampered:
    return Tampered(f"{row.label} has been inserted beside another.", row.position)
