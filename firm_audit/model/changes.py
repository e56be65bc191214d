"""What the event of a changed row shows, whichever ORM has changed it."""

import dataclasses
import enum
import ipaddress
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any

from firm_core import codec
from firm_core.errors import ConfigurationError
from firm_core.secrecy import REDACTED, is_secret
from firm_core.text import refuse_unknown

Values = dict[str, Any]

_WORD_BOUNDARY = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_GUARDED_TYPE = re.compile("encrypt|password|secret", re.IGNORECASE)
_AS_THEY_ARE = {type(None), bool, int, float, str, *codec.EXTRA_TYPES}
_ADDRESSES = (
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)


@dataclasses.dataclass(frozen=True)
class Rules:
    exclude: frozenset[str] = frozenset()
    redact: frozenset[str] = frozenset()
    reveal: frozenset[str] = frozenset()

    @classmethod
    def of(cls, lists: Mapping[str, Iterable[str]]) -> Rules:
        return cls(**{k: frozenset([v] if isinstance(v, str) else v) for k, v in lists.items()})

    def __or__(self, other: Rules) -> Rules:
        return Rules(
            self.exclude | other.exclude, self.redact | other.redact, self.reveal | other.reveal
        )

    def check(self, model: type, fields: Collection[str], key: Collection[str]) -> None:
        named = (str(name).partition(".")[0] for name in self.redact | self.reveal)
        refuse_unknown(f"field of {model.__name__}", [*self.exclude, *named], fields)
        for name in self.redact.intersection(key):
            raise ConfigurationError(f"{name} is the subject's id, so it cannot be redacted.")

    def hides(self, name: str, *, by_default: bool) -> bool:
        """`name` is a field, or `field.key` for a key at any depth of its JSON."""
        return name in self.redact or (by_default and name not in self.reveal)

    def data(
        self, before: Values | None, after: Values | None, hidden: Collection[str]
    ) -> Values | None:
        """Of an update, the fields that differ. None if there are none."""
        names = list(after or before or ())
        if before is not None and after is not None:
            names = [name for name in names if _differ(before[name], after[name])]
            if not names:
                return None

        def shown(name: str, value: Any) -> Any:
            if name in hidden and value is not None:
                return REDACTED
            return _redacted(
                value, lambda key: self.hides(f"{name}.{key}", by_default=is_secret(key))
            )

        return {
            side: None if row is None else {name: shown(name, row[name]) for name in names}
            for side, row in (("before", before), ("after", after))
        }


def noun_of(model: type) -> str:
    """How its actions start: "order_line" for `OrderLine`."""
    return _WORD_BOUNDARY.sub("_", model.__name__).lower()


def speaks_of_encryption(kind: type) -> bool:
    return any(_GUARDED_TYPE.search(base.__name__) for base in kind.__mro__)


def is_plain(value: object) -> bool:
    return type(value) in _AS_THEY_ARE or type(value) in (dict, list)


def plain(value: Any, depth: int = 0) -> Any:
    """What is left unchanged and cannot be stored, the codec refuses."""
    kind = type(value)
    if kind is float or kind is Decimal:
        return (
            value if (math.isfinite(value) if kind is float else value.is_finite()) else str(value)
        )
    if kind in _AS_THEY_ARE or depth > codec.MAX_DEPTH:
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value, depth + 1)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, _ADDRESSES):
        return str(value)
    if isinstance(value, memoryview | bytearray):
        return bytes(value)
    if dataclasses.is_dataclass(value):  # PostgreSQL's ranges too
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return value


def _redacted(value: Any, is_hidden: Callable[[str], bool]) -> Any:
    """With the secrets inside a JSON value hidden, by the names of their keys."""
    if type(value) is list:
        return [_redacted(item, is_hidden) for item in value]
    if type(value) is dict:
        return {
            key: REDACTED if is_hidden(str(key)) else _redacted(item, is_hidden)
            for key, item in value.items()
        }
    return value


def _differ(before: object, after: object) -> bool:
    """Inside JSON, 0 is not false."""
    return before != after or (type(before) in (dict, list) and repr(before) != repr(after))
