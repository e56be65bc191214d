"""A short text that is the same for equal arguments, in any process, and differs for others."""

import enum
from functools import cached_property
from hashlib import blake2b
from typing import Any

import msgspec

from firm_cache.errors import BadKey
from firm_cache.model.coder import LARGEST_VALUE
from firm_core import codec
from firm_core.annotations import measure, parts_of

_PLAIN = frozenset([str, int, float, bool, type(None), *codec.EXTRA_TYPES])


def fingerprint(function: str, arguments: dict[str, object]) -> str:
    spelled = {}
    for name, value in arguments.items():
        try:
            measure(value, LARGEST_VALUE)
            spelled[name] = _spell(value)
        except (codec.Refusal, RecursionError) as error:
            reason = getattr(error, "reason", "it contains itself")
            raise BadKey(
                f"No key can be made from the argument {name!r} of {function}: {reason}. "
                "Give memoize a key= function that picks what matters, such as an id."
            ) from None
    return blake2b(msgspec.json.encode(spelled), digest_size=16).hexdigest()


def _spell(value: Any) -> object:
    """Types count: a function may well treat 1, 1.0, True and "1" differently."""
    kind = type(value)
    if kind in _PLAIN:
        return codec.lower(value, limit=LARGEST_VALUE)
    if isinstance(value, enum.Enum):
        inside: object = value.name or _spell(value.value)
    elif isinstance(value, set | frozenset):  # their order differs between processes
        inside = sorted(msgspec.json.encode(_spell(member)).decode() for member in value)
    elif (parts := parts_of(value)) is not None:
        shown = dict(parts)
        inside = [
            [(_spell(k), _spell(v)) for k, v in one.items()] for one in (shown, _rest(value, shown))
        ]
    else:
        raise codec.Refusal(f"a {kind.__qualname__} is not plain data")
    return [kind.__module__, kind.__qualname__, inside]


def _rest(value: Any, fields: dict[Any, Any]) -> dict[str, Any]:
    """The attributes that are no fields, such as a model's private ones, which count as much."""
    attributes = getattr(value, "__dict__", {}) | (
        getattr(value, "__pydantic_private__", None) or {}
    )
    rest = {
        name: attribute
        for name, attribute in sorted(attributes.items())
        if (isinstance(value, dict) or name not in fields)
        and name != "__orig_class__"
        and not isinstance(getattr(type(value), name, None), cached_property)
    }
    measure(rest, LARGEST_VALUE)
    return rest
