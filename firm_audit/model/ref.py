"""Who did something, and what they did it to."""

import enum
import functools
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from firm_audit.errors import BadReference
from firm_audit.model.redaction import holds_secret
from firm_audit.model.text import text, word
from firm_core.errors import FirmError
from firm_core.text import unescaped

#: A `Ref`, a `(type, id)` pair, a role such as "cron", or an object that has a key or an `id`.
Party = object
#: The type, id and name columns. A role's id is empty.
Columns = tuple[str, str, str | None]

_FORMS = 'an ORM object, a (type, id) pair, a role such as "cron", or a Ref'


@dataclass(frozen=True, slots=True, eq=False, init=False)
class Ref:
    """An actor or a subject. It equals the pair, role or object that it stands for."""

    type: str
    #: As text, so 42 and "42" are one. A role has none.
    id: str | None
    #: For display. It is kept as it was at the time, and plays no part in a search.
    name: str | None

    def __init__(self, type: str, id: object = ..., name: str | None = None) -> None:
        if not (name is None or isinstance(name, str)):
            raise BadReference(f"A name must be a str, not {name.__class__.__name__}.")
        object.__setattr__(self, "type", type)
        object.__setattr__(self, "id", None if id is ... else id_as_text(type, id))
        object.__setattr__(self, "name", name)

    @classmethod
    def of(cls, party: Party, name: str | None = None) -> Ref:
        kind, key, own_name = _parts(party, "party")
        return cls(kind, key or ..., name or own_name)

    @classmethod
    def stored(cls, kind: str | None, key: str | None, name: str | None) -> Ref | None:
        if kind is None:
            return None
        return cls(unescaped(kind), unescaped(key) if key else ..., name and unescaped(name))

    def __eq__(self, other: object) -> bool:
        try:
            return _parts(other, "party")[:2] == (self.type, self.id or "")
        except FirmError:
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self.type if self.id is None else (self.type, self.id))

    def __iter__(self) -> Iterator[str | None]:
        return iter((self.type, self.id))

    def __str__(self) -> str:
        return self.type if self.id is None else f"{self.type}:{self.id}"


def columns_of(party: Party, role: str) -> Columns:
    if type(party) is tuple and len(party) == 2 and type(party[0]) is str:  # the usual form
        return word("type", party[0]), text("id", id_as_text(*party)), None
    kind, key, name = _parts(party, role)
    return word("type", kind), text("id", key), name and text("name", name)


def is_pending(party: Party) -> bool:
    """Whether a flush would give this object its id."""
    state = getattr(party, "_sa_instance_state", None)
    return state is not None and state.pending and None in _key_of(state)


def _parts(party: Any, role: str) -> tuple[str, str, str | None]:
    if isinstance(party, str):
        return party, "", None
    if isinstance(party, Ref):
        return party.type, party.id or "", party.name
    if type(party) in (tuple, list):
        if len(party) != 2:
            raise BadReference(f"The {role} must be {_FORMS}, not {len(party)} values.")
        kind, key = party
        kind = type_of(kind) if isinstance(kind, type) else kind
        return kind, id_as_text(kind, key), None
    kind = type_of(party.__class__)  # which, unlike type(), sees through a framework's proxy
    if (state := getattr(party, "_sa_instance_state", None)) is not None:
        return kind, id_of_row(state.mapper, _key_of(state)), None
    if not isinstance(party, type):
        for attribute in ("pk", "id"):
            if hasattr(party, attribute):
                return kind, id_as_text(kind, getattr(party, attribute)), None
    raise BadReference(f"The {role} must be {_FORMS}, not {kind}.")


def _key_of(state: Any) -> tuple[object, ...]:
    """From the identity where there is one, since reading an expired attribute runs a query."""
    return tuple(state.identity or state.mapper.primary_key_from_instance(state.obj()))


def type_of(kind: type) -> str:
    """A row keeps its key, and so its history, whichever subclass it is or becomes."""
    mapper: Any = getattr(kind, "__mapper__", None)
    while mapper and mapper.inherits and not mapper.concrete:
        mapper = mapper.inherits
    kind = getattr(getattr(kind, "_meta", None), "concrete_model", None) or kind  # Django's proxy
    return str((mapper.class_ if mapper else kind).__name__)


def id_of_row(mapper: Any, key: tuple[object, ...]) -> str:
    columns = mapper.primary_key
    parts = tuple(  # a UUID that is handled as text comes back with dashes
        UUID(part) if isinstance(part, str) and hasattr(column.type, "as_uuid") else part
        for column, part in zip(columns, key, strict=True)
    )
    found = id_as_text(mapper.class_.__name__, parts)
    return id_of_secret(found) if _is_secret_key(mapper) else found


def id_of_secret(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


@functools.lru_cache(maxsize=1024)
def _is_secret_key(mapper: Any) -> bool:
    return any(map(holds_secret, mapper.primary_key))


def id_as_text(kind: object, key: object) -> str:
    if type(key) is int and -(2**256) < key < 2**256:
        return str(key)
    if isinstance(key, enum.Enum):
        return id_as_text(kind, key.value)
    if isinstance(key, str) and key:
        return str.__str__(key)
    if isinstance(key, UUID | date | Decimal):
        return str(key)
    if isinstance(key, bytes) and key:
        return key.hex()
    if isinstance(key, tuple) and key:
        parts = [id_as_text(kind, part) for part in key]
        return parts[0] if len(parts) == 1 else json.dumps(parts, separators=(",", ":"))
    if key is None or key == "":
        raise BadReference(
            f"This {kind!s:.80} has no id yet. Save it first, or add it to a session "
            "and pass that as conn=, which flushes it."
        )
    raise BadReference(
        "An id must be an int, str, UUID, date, Decimal or bytes, or a tuple of them, "
        f"not this {type(key).__name__}."
    )
