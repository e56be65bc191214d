"""A link of the chain, and the checkpoint that names one from outside the database."""

import re
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from firm_audit.model.keyring import Keyring
from firm_audit.model.proof import LEAF, as_bytes
from firm_core.errors import ConfigurationError

#: The most events of one seal.
SEAL_SIZE = 1000
#: What comes before the first seal.
GENESIS = "0" * 64

_CHECKPOINT = re.compile(r"firm-audit:([0-9]{1,18}):([0-9a-f]{64})")


class Checkpoint(NamedTuple):
    position: int
    hash: str

    def __str__(self) -> str:
        return f"firm-audit:{self.position}:{self.hash}"


class Seal(NamedTuple):
    last_position: int
    first_position: int
    sealed_at: int
    previous: str
    #: One for each position, so a change is traced to its event.
    leaves: bytes
    signature: str | None
    hash: str

    @classmethod
    def over(
        cls, leaves: Sequence[bytes], first: int, previous: str, now: int, keyring: Keyring
    ) -> Seal:
        bare = cls(first + len(leaves) - 1, first, now, previous, b"".join(leaves), None, "")
        content = bare.content()
        signature = keyring.sign(content)
        return bare._replace(signature=signature, hash=_hash(content, signature))

    @property
    def label(self) -> str:
        return f"The seal of positions {self.first_position} to {self.last_position}"

    def content(self) -> bytes:
        span = (self.first_position, self.last_position, self.sealed_at)
        return as_bytes(("firm_audit seal", self.previous, *span, sha256(self.leaves).hexdigest()))

    def flaw(self, keyring: Keyring) -> str | None:
        if tuple(map(type, self[:5])) != (int, int, int, str, bytes):  # SQLite takes any
            return "has been changed"
        content, count = self.content(), self.last_position - self.first_position + 1
        if self.hash != _hash(content, self.signature) or len(self.leaves) != count * LEAF:
            return "has been changed"
        return keyring.flaw(content, self.signature, self.last_position)


def _hash(content: bytes, signature: str | None) -> str:
    return sha256(content + as_bytes((signature,))).hexdigest()


def read_checkpoints(given: str | Iterable[str] | None) -> list[Checkpoint]:
    """All those in some text, such as a file that each new one is added to."""
    if given is None:
        return []
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    words = [word for text in texts for word in str(text).split()]
    found = []
    for word in words or [""]:  # an empty file must not pass for a checkpoint that holds
        if not (match := _CHECKPOINT.fullmatch(word)):
            raise ConfigurationError(
                f"{word!r:.100} is not a checkpoint. One looks like firm-audit:POSITION:HASH, "
                "and comes from `firm audit checkpoint` or checkpoint()."
            )
        found.append(Checkpoint(int(match[1]), match[2]))
    return sorted(set(found))
