"""An event as it is stored, and as a reader gets it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from firm_audit.errors import Tampered
from firm_audit.model.ref import Ref
from firm_core import codec
from firm_core.quantities import from_moment
from firm_core.text import unescaped

#: The actions that the log records of itself. `verify` relies on their data.
PRUNED, ERASED = "audit.pruned", "audit.erased"


@dataclass(frozen=True, slots=True)
class Event:
    #: The row's. Unlike positions, ids have gaps and do not commit in order.
    id: int
    #: What `record` returned.
    uid: str
    #: Its place in the chain, or None until the sealer has come to it.
    position: int | None
    created_at: datetime
    action: str
    actor: Ref | None
    subject: Ref | None
    correlation_id: str | None
    data: Any
    context: dict[str, Any]
    #: Whether `erase` has removed some of the above.
    erased: bool
    #: Pass it as `before=` for the events that are older.
    cursor: str


class Row(NamedTuple):
    """The table's columns, then the size of `data` and `context`, which a read may leave out."""

    id: int
    position: int | None
    created_at: int
    uid: str
    action: str
    actor_type: str | None
    actor_id: str | None
    actor_name: str | None
    subject_type: str | None
    subject_id: str | None
    subject_name: str | None
    correlation_id: str | None
    data: str | None
    context: str | None
    salts: str
    signature: str | None
    erased_by: str | None
    size: int

    @property
    def cursor(self) -> str:
        return f"{self.created_at}-{self.id}"

    @property
    def label(self) -> str:
        if self.position is None:
            return f"The unsealed event with id {self.id}"
        return f"The event at position {self.position} (id {self.id})"

    def opened(self) -> Event:
        try:
            return Event(
                self.id,
                self.uid,
                self.position,
                from_moment(self.created_at),
                unescaped(self.action),
                Ref.stored(self.actor_type, self.actor_id, self.actor_name),
                Ref.stored(self.subject_type, self.subject_id, self.subject_name),
                self.correlation_id and unescaped(self.correlation_id),
                None if self.data is None else codec.decode(self.data),
                {} if self.context is None else codec.decode(self.context),
                self.erased_by is not None,
                self.cursor,
            )
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            problem = f"{self.label} cannot be read: {error}. Run `firm audit verify`."
            raise Tampered(problem, self.position) from error
