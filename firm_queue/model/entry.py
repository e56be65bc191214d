"""An entry of the outbox as users see it: its job, with what each attempt came to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from firm_core.errors import ConfigurationError
from firm_core.names import checked_name
from firm_queue.model.job import State
from firm_queue.model.note import Note, decoded


@dataclass(frozen=True)
class Attempt:
    at: datetime
    #: None if there was no answer.
    status: int | None
    #: The receiver's reason phrase, or else what went wrong.
    reason: str
    seconds: float


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    #: Whether the body was longer than `response_limit`, or stopped short.
    is_cut: bool

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Entry:
    """A snapshot. Its `id` is its job's, which the queue's `retry`, `discard` and `cancel` take."""

    id: str
    state: State
    method: str
    #: Without its login and query, and with each part of its path hidden that may be a secret.
    url: str
    entity: str | None
    group: str | None
    meta: dict[str, Any]
    #: Oldest first.
    attempts: tuple[Attempt, ...] = ()
    #: That of the last attempt. Only a callback and `Outbox.get` have it.
    response: Response | None = None


def entity_of(given: object) -> str:
    """`Order:7`, from that text, a pair, or an object with an id."""
    if isinstance(given, tuple) and len(given) == 2:
        kind, key = getattr(given[0], "__name__", given[0]), given[1]
    else:
        kind, key = type(given).__name__, getattr(given, "pk", getattr(given, "id", None))
    if not isinstance(given, str) and key is None:
        raise ConfigurationError(
            "An entity is a pair such as ('Order', 7), text, or an object that has its id: "
            "flush a new one first."
        )
    return checked_name("entity", given if isinstance(given, str) else f"{kind}:{key}", 190)


def attempts_in(notes: Sequence[Note]) -> tuple[Attempt, ...]:
    return tuple(decoded(one.value, Attempt) for one in notes if one.kind == "delivery")
