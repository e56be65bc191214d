"""A short text that is the same for equal arguments, in any process, and differs for others."""

import enum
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
        except codec.Refusal as refusal:
            raise BadKey(
                f"No key can be made from the argument {name!r} of {function}: {refusal.reason}. "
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
        inside = [(_spell(place), _spell(part)) for place, part in parts]
    else:
        raise codec.Refusal(f"a {kind.__qualname__} is not plain data")
    return [kind.__module__, kind.__qualname__, inside]
