"""What `AuditLog.verify` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    ok: bool
    #: The first thing that is wrong, and the position of the first event that it puts in doubt.
    problem: str | None
    position: int | None
    #: Sealed events that are as they were, and how many of those have had parts erased.
    verified: int
    erased: int
    unsealed: int
    #: The last position that has been pruned.
    pruned: int
    #: Of the last seal, if all is well.
    checkpoint: str | None
    #: What this run could not rule out, in sentences.
    unproven: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.ok
