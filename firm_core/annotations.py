"""Enums, dataclasses and Pydantic models: stored as plain data, rebuilt from an annotation."""

import dataclasses
import enum
import inspect
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import msgspec

from firm_core.codec import EXTRA_TYPES, Refusal

_REBUILT_CONTAINERS = (tuple, set, frozenset)


@dataclasses.dataclass(frozen=True)
class Shape:
    """An annotation that names a type which the codec alone would not bring back."""

    annotation: Any

    def lower(self, value: object) -> object:
        """The plain data for `value`, once it is proved to rebuild into the same thing."""
        try:
            plain = _as_lists(msgspec.to_builtins(value, builtin_types=EXTRA_TYPES, enc_hook=_dump))
            if _same(self.rebuild(plain), value):
                return plain
            reason = f"this {type(value).__qualname__} would come back changed"
        except RecursionError:
            reason = "it is nested too deep, or contains itself"
        except (msgspec.ValidationError, TypeError, ValueError, NameError) as error:
            reason = str(error)
        raise Refusal(f"it is annotated as {inspect.formatannotation(self.annotation)}: {reason}")

    def rebuild(self, plain: object) -> Any:
        if plain is None:  # also for `color: Color = None`
            return None
        return msgspec.convert(plain, self.annotation, builtin_types=EXTRA_TYPES, dec_hook=_load)


def shapes_of(function: Callable[..., Any]) -> dict[str, Shape]:
    """The parameters of `function` that need rebuilding."""
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    shapes = {}
    for name, parameter in inspect.signature(function).parameters.items():
        # One at a time: a name that is imported only for type checkers must not hide the others.
        holder = SimpleNamespace(__annotations__={name: parameter.annotation})
        try:
            annotation = typing.get_type_hints(holder, namespace)[name]
        except (NameError, AttributeError, TypeError, SyntaxError):
            continue
        if _needs_rebuilding(annotation, set()):
            shapes[name] = Shape(annotation)
    return shapes


def _needs_rebuilding(annotation: Any, seen: set[int]) -> bool:
    if id(annotation) in seen:
        return False
    seen.add(id(annotation))
    kind = typing.get_origin(annotation) or annotation
    if isinstance(annotation, enum.Enum):  # inside a Literal
        return True
    if isinstance(kind, type) and (
        issubclass(kind, (enum.Enum, *_REBUILT_CONTAINERS))
        or dataclasses.is_dataclass(kind)
        or _is_model(kind)
    ):
        return True
    # A NewType, or an alias made by the `type` statement, stands for another annotation.
    behind = [getattr(kind, name) for name in ("__supertype__", "__value__") if hasattr(kind, name)]
    return any(_needs_rebuilding(part, seen) for part in (*typing.get_args(annotation), *behind))


def _is_model(kind: type) -> bool:
    return hasattr(kind, "model_validate_json")


def _dump(value: Any) -> object:
    if _is_model(type(value)):
        return value.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
    raise TypeError(f"it holds a {type(value).__qualname__}, which is not plain data")


def _load(kind: Any, plain: object) -> object:
    if _is_model(kind):
        return kind.model_validate_json(msgspec.json.encode(plain))
    return plain  # msgspec then checks that it is of the annotated type


def _as_lists(plain: Any) -> Any:
    if type(plain) in (list, tuple):
        return [_as_lists(item) for item in plain]
    if type(plain) is dict:
        return {key: _as_lists(item) for key, item in plain.items()}
    return plain


def _same(left: Any, right: Any) -> bool:
    """Equal, and of the same types all the way down. An int may stand for a float."""
    kind = type(left)
    if kind is not type(right):
        return kind is float and type(right) is int and bool(left == right)
    if isinstance(left, list | tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    if isinstance(left, dict):
        return _same(list(left.items()), list(right.items()))
    if dataclasses.is_dataclass(left):
        names = [field.name for field in dataclasses.fields(left)]
        return all(_same(getattr(left, name), getattr(right, name)) for name in names)
    if _is_model(kind):
        return _same(dict(left), dict(right))
    return bool(left == right)
