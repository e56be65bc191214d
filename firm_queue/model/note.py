"""What a run leaves behind beside its outcome, and the values in it."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec

from firm_core import codec, keys
from firm_core.annotations import Shape, result_shape_of

#: The most that one value may take.
SIZE_LIMIT = 2**20

#: A "refusal" stands in for a result that could not be stored, and says why.
Kind = Literal[
    "result", "refusal", "progress", "step", "cursor", "attachment", "delivery", "response", "run"
]


class Note(NamedTuple):
    """A job has one of each kind and name."""

    kind: Kind
    name: str
    value: str

    @property
    def key(self) -> str:
        return key_of(self.kind, self.name)


@functools.lru_cache(maxsize=256)
def key_of(kind: Kind, name: str = "") -> str:
    return keys.hashed(kind, name)


class Returned:
    """Encodes what a function returns, and rebuilds it from the function's annotation."""

    def __init__(self, what: str, function: Callable[..., Any] | None = None) -> None:
        self._what = what
        self._function = function

    def encode(self, value: object) -> str:
        """Raises `UnstorableValue`."""
        try:
            return codec.encode(
                self._shape.lower(value) if self._shape else value, limit=SIZE_LIMIT
            )
        except codec.Refusal as refusal:
            raise refusal.at(self._what) from None

    def decode(self, text: str) -> Any:
        plain = codec.decode(text)
        return self._shape.rebuild(plain) if self._shape else plain

    @functools.cached_property
    def _shape(self) -> Shape | None:
        function = self._function
        if function is None or inspect.isbuiltin(function) or isinstance(function, type):
            return None
        return result_shape_of(function)


def encoded(value: object) -> str:
    """A record of ours, as ASCII JSON."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def decoded[T](text: str, kind: type[T]) -> T:
    return msgspec.json.decode(text, type=kind)
