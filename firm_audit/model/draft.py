"""An event on its way in: checked, encoded and signed before anything is written."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple, Required, TypedDict
from uuid import UUID

from firm_audit.model import proof
from firm_audit.model.event import ERASED, PRUNED
from firm_audit.model.keyring import Keyring
from firm_audit.model.ref import Party, Ref, columns_of
from firm_audit.model.text import text, word
from firm_core import codec, keys
from firm_core.errors import ConfigurationError

LARGEST_DATA = 2**20
LARGEST_CONTEXT = 8 * 2**10

CorrelationId = str | int | UUID
#: What the caller has said of an event, as the columns `action` to `context`.
Said = tuple[str | None, ...]

_NOBODY = (None, None, None)
_FUNCTIONS = (FunctionType, MethodType, partial)


class Details(TypedDict, total=False):
    actor: Party
    subject: Party
    data: object
    context: Mapping[str, object] | None
    correlation_id: CorrelationId | None


class Entry(Details, total=False):
    """One event for `record_many`."""

    action: Required[str]


@dataclass(frozen=True)
class Scope:
    """What `context` supplies to the events that do not say otherwise."""

    actor: Party = None
    correlation_id: CorrelationId | None = None
    context: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def checked(cls, actor: Party, related: CorrelationId | None, context: object) -> Scope:
        """Refuses now what a flush would refuse later. An object may yet get its id, though."""
        if isinstance(actor, str | tuple | list | Ref):
            columns_of(actor, "actor")
        stored_correlation(related)
        text = codec.encode_named(
            "context", {} if context is None else _as_dict(context), LARGEST_CONTEXT
        )
        return cls(actor, related, codec.decode(text))

    def settled(self) -> Scope:
        """With the actor that its function names now."""
        if type(self.actor) not in _FUNCTIONS:
            return self
        if inspect.iscoroutine(actor := self.actor()):  # type: ignore[operator]
            actor.close()
            raise ConfigurationError("The context's actor is known only to `await arecord(...)`.")
        return replace(self, actor=actor)

    async def asettled(self) -> Scope:
        if type(self.actor) not in _FUNCTIONS:
            return self
        actor = self.actor()  # type: ignore[operator]
        return replace(self, actor=await actor if inspect.iscoroutine(actor) else actor)

    def within(self, outer: Scope) -> Scope:
        return Scope(
            _either(self.actor, outer.actor),
            _either(self.correlation_id, outer.correlation_id),
            {**outer.context, **self.context},
        )


NO_SCOPE = Scope()


class Draft(NamedTuple):
    """The columns that a writer fills."""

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


_to_draft: Any = partial(tuple.__new__, Draft)


def size_of(said: Said) -> int:
    """In bytes, or a little more."""
    return 500 + sum(map(len, filter(None, said)))


def checked(scope: Scope, action: str, details: Details) -> Said:
    if action in (PRUNED, ERASED):
        raise ConfigurationError(f"The log records {action!r} of itself. Choose another action.")
    return encoded(scope, action, details)


def encoded(scope: Scope, action: str, details: Details) -> Said:
    """`checked`, for the log's own actions too."""
    if (actor := details.get("actor")) is None:
        actor = scope.settled().actor
    subject = details.get("subject")
    data, context = details.get("data"), scope.context
    if (own := details.get("context")) is not None:
        context = {**context, **_as_dict(own)}
    return (
        word("action", action),
        *(_NOBODY if actor is None else columns_of(actor, "actor")),
        *(_NOBODY if subject is None else columns_of(subject, "subject")),
        stored_correlation(_either(details.get("correlation_id"), scope.correlation_id)),
        None if data is None else codec.encode_named("data", data, LARGEST_DATA),
        codec.encode_named("context", context, LARGEST_CONTEXT) if context else None,
    )


def signed(keyring: Keyring, events: Sequence[Said]) -> list[Draft]:
    drafts, count = [], len(events)
    for uid, said, salts in zip(keys.reserve(count), events, proof.new_salts(count), strict=True):
        columns = (keys.spell(uid), *said, salts)
        signature = keyring.sign(proof.content(columns)) if keyring else None
        drafts.append(_to_draft((*columns, signature)))
    return drafts


def _as_dict(context: object) -> dict[str, object]:
    if not isinstance(context, Mapping):
        raise ConfigurationError(f"context must be a dict, not {type(context).__name__}.")
    return dict(context)


def stored_correlation(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, str):
        return text("correlation_id", str.__str__(value))
    if isinstance(value, UUID) or (type(value) is int and abs(value) < 2**256):
        return str(value)
    raise ConfigurationError(
        f"correlation_id must be a str, int or UUID, not this {type(value).__name__}."
    )


def _either(own: Any, otherwise: Any) -> Any:
    return otherwise if own is None else own
