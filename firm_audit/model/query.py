"""Which events a reader wants, in the terms in which they are stored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, TypedDict

from firm_audit.model.draft import CorrelationId, stored_correlation
from firm_audit.model.event import Event
from firm_audit.model.ref import Party, columns_of
from firm_audit.model.text import LONGEST_WORD, word
from firm_core import keys
from firm_core.errors import ConfigurationError
from firm_core.quantities import aware, to_moment
from firm_core.text import escaped, refuse_unknown

FAR = 2**62

_CURSOR = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")


class Filters(TypedDict, total=False):
    """None is no filter."""

    actor: Party
    subject: Party
    action: str | None
    #: The start of an action, such as "invoice.". No character in it is a wildcard.
    prefix: str | None
    correlation_id: CorrelationId | None
    uid: str | None
    #: From this time on, and before that one.
    since: datetime | None
    until: datetime | None


class Place(NamedTuple):
    """In the order of history."""

    created_at: int
    id: int


@dataclass(frozen=True)
class Query:
    #: Columns, and the values that they must have.
    equal: Mapping[str, str] = field(default_factory=dict)
    prefix: str | None = None
    since: int = -FAR
    until: int = FAR

    @classmethod
    def of(cls, filters: Filters) -> Query:
        refuse_unknown("filter", filters, Filters.__annotations__)
        equal = {}
        for role in ("actor", "subject"):
            if (party := filters.get(role)) is not None:
                equal[f"{role}_type"], equal[f"{role}_id"], _ = columns_of(party, role)
        if (action := filters.get("action")) is not None:
            equal["action"] = word("action", action)
        if (related := stored_correlation(filters.get("correlation_id"))) is not None:
            equal["correlation_id"] = related
        if (uid := filters.get("uid")) is not None:
            if not (isinstance(uid, str) and keys.is_key(uid)):
                raise ConfigurationError(f"uid must be what record returned, not {uid!r:.80}.")
            equal["uid"] = uid
        prefix = filters.get("prefix")
        if not (prefix is None or isinstance(prefix, str)):
            raise ConfigurationError(f"prefix must be a str, not {type(prefix).__name__}.")
        return cls(
            equal,
            escaped(prefix[: LONGEST_WORD + 1]) if prefix else None,
            _moment("since", filters.get("since"), -FAR),
            _moment("until", filters.get("until"), FAR),
        )

    def for_action(self, action: str) -> Query:
        return replace(self, equal={**self.equal, "action": action}, prefix=None)


def place_of(before: Event | str | None) -> Place | None:
    if before is None:
        return None
    cursor = before.cursor if isinstance(before, Event) else before
    if not (isinstance(cursor, str) and (match := _CURSOR.fullmatch(cursor))):
        raise ConfigurationError(f"before must be an event or its cursor, not {before!r:.80}.")
    return Place(int(match[1]), int(match[2]))


def _moment(name: str, when: object, otherwise: int) -> int:
    return otherwise if when is None else to_moment(aware(name, when))
