"""The one value codec: JSON, plus dates, times, durations, `Decimal`, `UUID` and `bytes`.

A value comes back equal and of the same type, or is refused on the way in. The text is ASCII, so no
connection's character set can change it. A value that JSON lacks is `{"$t": type, "v": value}`;
the types are a closed list, so stored text never names code.
"""

import base64
import json
import math
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from firm_core.errors import UnstorableValue

MAX_DEPTH = 100

_TAG = "$t"
_TAG_BYTES = _TAG.encode()
_LARGEST_INT = 10**4000  # Python refuses to read an integer of over 4,300 digits
_SIMPLE = frozenset([int, str, bool, type(None)])
_SHORT = 4000  # too short to hold an integer that is too large
_FEW = 30
_to_json = msgspec.json.Encoder().encode
_from_json = msgspec.json.Decoder().decode


def _lower_clock(value: datetime | time) -> list[Any]:
    zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
    return [value.isoformat(), zone, value.fold]


def _clock_reader[Clock: (datetime, time)](kind: type[Clock]) -> Callable[[list[Any]], Clock]:
    def read(parts: list[Any]) -> Clock:
        text, zone, fold = parts
        value = kind.fromisoformat(text)
        return value.replace(tzinfo=ZoneInfo(zone) if zone else value.tzinfo, fold=fold)

    return read


_TAGGED: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    datetime: (_lower_clock, _clock_reader(datetime)),
    time: (_lower_clock, _clock_reader(time)),
    date: (date.isoformat, date.fromisoformat),
    timedelta: (lambda v: [v.days, v.seconds, v.microseconds], lambda v: timedelta(*v)),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
    bytes: (lambda v: base64.b64encode(v).decode(), base64.b64decode),
}
_READERS = {kind.__name__: read for kind, (_, read) in _TAGGED.items()}

#: The types beyond JSON's that need no annotation.
EXTRA_TYPES = tuple(_TAGGED)


class Refusal(UnstorableValue):
    """Knows the keys and indexes that lead to the refused part, so a caller can name the root."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str | int] = []

    def at(self, root: str, skip: int = 0) -> UnstorableValue:
        steps = [f"[{step!r:.60}]" for step in self.path[skip:]]
        shown = steps if len(steps) <= 12 else [*steps[:12], "..."]
        return UnstorableValue(f"{root}{''.join(shown)} cannot be stored: {self.reason}")

    def __str__(self) -> str:
        return str(self.at("value"))


class TooBig(Refusal):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it passes the size limit of {limit:,} bytes; store it, and pass its id")


class _Lowering:
    """Rewrites one value as plain JSON, and gives up as soon as it must pass the size limit."""

    __slots__ = ("binary", "limit", "room")

    def __init__(self, limit: int, binary: bool = False) -> None:
        self.limit = self.room = limit
        self.binary = binary

    def lower(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self.room -= len(value) + 1 if kind is str or kind is bytes else 1
        if self.room < 0:
            raise TooBig(self.limit)
        if kind is str:
            return value if value.isascii() else _checked_text(value)
        if kind is int:
            self.room -= value.bit_length() // 4  # fewer than its digits
            if abs(value) < _LARGEST_INT:
                return value
            raise Refusal("it has over 4,000 digits")
        if value is None or kind is bool or (kind is bytes and self.binary):
            return value
        if kind is list or kind is dict:
            if depth >= MAX_DEPTH:
                raise Refusal(f"it is nested over {MAX_DEPTH} deep, or contains itself")
            return self._list(value, depth + 1) if kind is list else self._dict(value, depth + 1)
        if kind is float or kind is Decimal:
            if not (math.isfinite(value) if kind is float else value.is_finite()):
                raise Refusal(f"{value} is not a finite number")
            if kind is float:
                return value
        if kind in _TAGGED:
            lowered = _TAGGED[kind][0](value)
            self.room -= len(lowered) if kind is Decimal else 0
            return {_TAG: kind.__name__, "v": lowered}
        raise Refusal(_advice(kind))

    def _list(self, items: list[Any], depth: int) -> list[Any]:
        lowered: list[Any] = []
        try:
            for item in items:
                lowered.append(self.lower(item, depth))
        except Refusal as refusal:
            refusal.path.insert(0, len(lowered))
            raise
        return lowered

    def _dict(self, items: dict[Any, Any], depth: int) -> dict[str, Any]:
        lowered = {}
        for key, item in items.items():
            if type(key) is not str:
                raise Refusal(f"it has a key of type {type(key).__name__}, and keys must be str")
            try:
                lowered[self.lower(key, depth)] = self.lower(item, depth)
            except Refusal as refusal:
                refusal.path.insert(0, key)
                raise
        return {_TAG: "dict", "v": list(lowered.items())} if _TAG in lowered else lowered


def lower(value: object, *, limit: int, binary: bool = False) -> Any:
    """The plain data that `encode` writes, for another format. If `binary`, bytes stay bytes."""
    return _Lowering(limit, binary).lower(value, 0)


def restore(plain: Any, written: bytes) -> Any:
    """The value for `lower`'s data, which has been read from `written`."""
    return _restore(plain) if _TAG_BYTES in written else plain


def encode(value: object, *, limit: int, wrapping: int = 0) -> str:
    """The text for `value`, at most `limit` bytes. Raises `Refusal` for what would not come back.

    The outer `wrapping` levels are the caller's own, and do not count towards `MAX_DEPTH`.
    """
    if type(value) is str and len(value) < limit // 8 and value.isascii():
        return _to_json(value).decode()  # even if each character were escaped, it would fit
    if type(value) is dict and len(value) < _FEW and set(map(type, value)) <= {str}:
        flat = _TAG not in value and _without_a_walk(value, [*value, *value.values()], limit)
        if flat:
            return flat
    lowered = _Lowering(limit).lower(value, -wrapping)
    text = _to_json(lowered).decode()
    if not text.isascii():
        text = json.dumps(lowered, separators=(",", ":"))
    if len(text) > limit:
        raise TooBig(limit)
    return text


def encode_call(args: Sequence[object], kwargs: dict[str, object], *, limit: int) -> str:
    """`encode` for `[args, kwargs]`. Most calls hold only ids and names, and need no walk."""
    parts = [*args, *kwargs.values()] if kwargs else args
    flat = _TAG not in kwargs and _without_a_walk((args, kwargs), parts, limit)
    return flat or encode([list(args), kwargs], limit=limit, wrapping=2)


def _without_a_walk(whole: object, parts: Sequence[object], limit: int) -> str | None:
    """The text for `whole`, if all of its `parts` are simple and short."""
    room = _SHORT
    for part in parts:
        if type(part) not in _SIMPLE or (room := room - part.__sizeof__()) < 0:
            return None
    try:
        text = _to_json(whole).decode()
    except ValueError:
        return None  # the walk finds the place, and says why
    return text if len(text) < min(_SHORT, limit) and text.isascii() else None


def decode(text: str) -> Any:
    value = _from_json(text)
    return _restore(value) if f'"{_TAG}"' in text else value


def _restore(value: Any) -> Any:
    if type(value) is list:
        return [_restore(item) for item in value]
    if type(value) is not dict:
        return value
    if _TAG not in value:
        return {key: _restore(item) for key, item in value.items()}
    if value[_TAG] == "dict":
        return {key: _restore(item) for key, item in value["v"]}
    return _READERS[value[_TAG]](value["v"])


def _checked_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refusal("it holds a lone surrogate, which is not text; pass bytes") from None
    return text


def _advice(kind: type) -> str:
    name = kind.__qualname__
    if kind in (tuple, set, frozenset):
        return f"a {name} would come back as a list; pass a list, or annotate it as a {name}"
    return (
        f"{name} is not JSON, datetime, date, time, timedelta, Decimal, UUID or bytes. "
        "Pass an id or plain data; an Enum, dataclass or Pydantic model needs an annotation"
    )


def encode_named(name: str, value: object, limit: int) -> str:
    """`encode`, with an error that calls the value `name`."""
    try:
        return encode(value, limit=limit)
    except Refusal as refusal:
        raise refusal.at(name) from None
