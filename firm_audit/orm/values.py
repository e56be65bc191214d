"""A column's value as data that the log can store, and without its secrets."""

import dataclasses
import enum
import ipaddress
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from firm_core import codec
from firm_core.secrecy import REDACTED

_AS_THEY_ARE = {type(None), bool, int, float, str, *codec.EXTRA_TYPES}
_ADDRESSES = (
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)


def storable(value: Any, column: sa.Column[Any], dialect: sa.Dialect) -> Any:
    """A class of the application's own stands for what its column type sends to the database."""
    plain = _plain(value, 0)
    if type(plain) in _AS_THEY_ARE or type(plain) in (dict, list):
        return plain
    send: Any = getattr(type(column.type), "process_bind_param", None)
    if send in (None, sa.TypeDecorator.process_bind_param):
        return value
    return _plain(send(column.type, value, dialect), 0)


def _plain(value: Any, depth: int) -> Any:
    """What is left unchanged and cannot be stored, the codec refuses."""
    kind = type(value)
    if kind is float or kind is Decimal:
        return (
            value if (math.isfinite(value) if kind is float else value.is_finite()) else str(value)
        )
    if kind in _AS_THEY_ARE or depth > codec.MAX_DEPTH:
        return value
    if isinstance(value, enum.Enum):
        return _plain(value.value, depth + 1)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, _ADDRESSES):
        return str(value)
    if isinstance(value, memoryview | bytearray):
        return bytes(value)
    if dataclasses.is_dataclass(value):  # PostgreSQL's ranges too
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return value


def redacted(value: Any, is_hidden: Callable[[str], bool]) -> Any:
    """With the secrets inside a JSON value hidden, by the names of their keys."""
    if type(value) is list:
        return [redacted(item, is_hidden) for item in value]
    if type(value) is dict:
        return {
            key: REDACTED if is_hidden(str(key)) else redacted(item, is_hidden)
            for key, item in value.items()
        }
    return value
