"""Enums, dataclasses and Pydantic models: stored as plain data, rebuilt from an annotation."""

import dataclasses
import enum
import functools
import inspect
import typing
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import NoneType, SimpleNamespace
from typing import Any

import msgspec
lazy from pydantic import ValidationError

from firm_core.codec import EXTRA_TYPES, MAX_DEPTH, Refusal, TooBig
from firm_core.signatures import signature_of

_REBUILT_CONTAINERS = (tuple, set, frozenset)
_LEAVES = frozenset([str, int, float, bool, NoneType])


@dataclasses.dataclass(frozen=True)
class Shape:
    """An annotation that names a type which the codec alone would not bring back."""

    annotation: Any

    def lower(self, value: object, *, limit: int = 2**20) -> object:
        """The plain data for `value`, once it is proved to rebuild into the same thing."""
        # msgspec and Pydantic have no limits, and would copy a shared part each time they met it.
        measure(value, limit)
        path: list[str | int] = []
        try:
            plain = _as_lists(msgspec.to_builtins(value, builtin_types=EXTRA_TYPES, enc_hook=_dump))
            reason = _change(value, self.rebuild(plain), path)
            if reason is None:
                return plain
        except RecursionError:
            reason = "it is nested too deep, or contains itself"
        except (msgspec.ValidationError, TypeError, ValueError, NameError) as error:
            reason = str(error)
        refusal = Refusal(f"{reason} (annotated as {inspect.formatannotation(self.annotation)})")
        refusal.path = path
        raise refusal

    def rebuild(self, plain: object) -> Any:
        if plain is None:  # also for `color: Color = None`
            return None
        try:
            return _convert(plain, self.annotation)
        except TypeError:
            if typing.get_origin(self.annotation) is not typing.Union:
                raise
        # msgspec takes no union whose members look alike when stored. The first that fits wins.
        *earlier, last = [one for one in typing.get_args(self.annotation) if one is not NoneType]
        for member in earlier:
            with suppress(msgspec.ValidationError):
                return _convert(plain, member)
        return _convert(plain, last)


def shapes_of(function: Callable[..., Any]) -> dict[str, Shape]:
    """The parameters of `function` that need rebuilding."""
    parameters = signature_of(function, evaluated=True).parameters.values()
    return {one.name: shape for one in parameters if (shape := _shape(function, one.annotation))}


def result_shape_of(function: Callable[..., Any]) -> Shape | None:
    return _shape(function, signature_of(function, evaluated=True).return_annotation)


def _shape(function: Callable[..., Any], written: object) -> Shape | None:
    inner = function.func if isinstance(function, functools.partial) else function
    namespace = getattr(inspect.unwrap(inner), "__globals__", {})
    # One at a time: a name that is imported only for type checkers must not hide the others.
    holder = SimpleNamespace(__annotations__={"one": written})
    try:
        annotation = typing.get_type_hints(holder, namespace)["one"]
        return Shape(annotation) if _needs_rebuilding(annotation, set()) else None
    except NameError, ImportError, AttributeError, TypeError, SyntaxError:
        return None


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


def _convert(plain: object, annotation: Any) -> Any:
    if typing.get_origin(annotation) is typing.Literal:  # msgspec takes no enum in one
        for choice in typing.get_args(annotation):
            if getattr(choice, "value", choice) == plain:
                return choice
        raise msgspec.ValidationError("it is none of the choices")
    return msgspec.convert(plain, annotation, builtin_types=EXTRA_TYPES, dec_hook=_load)


def _dump(value: Any) -> object:
    if _is_model(type(value)):
        return value.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
    raise TypeError(f"it holds a {type(value).__qualname__}, which is not plain data")


def _load(kind: Any, plain: object) -> object:
    if not _is_model(kind):
        return plain  # msgspec then checks that it is of the annotated type

    try:
        return kind.model_validate_json(msgspec.json.encode(plain))
    except ValidationError as error:
        # Pydantic's own message quotes the input, and a worker would log it.
        problems = [f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()]
        raise ValueError(f"not a valid {kind.__name__} ({'; '.join(problems[:5])})") from None


def _as_lists(plain: Any) -> Any:
    if type(plain) in (list, tuple):
        return [_as_lists(item) for item in plain]
    if type(plain) is dict:
        return {key: _as_lists(item) for key, item in plain.items()}
    return plain


def parts_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The index, key or field of each part of a container, and the part."""
    if isinstance(value, (list, deque, *_REBUILT_CONTAINERS)):
        return enumerate(value)
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return [(one.name, getattr(value, one.name, None)) for one in dataclasses.fields(value)]
    return list(value) if _is_model(type(value)) else None


def measure(value: object, limit: int) -> None:
    """Refuse a value that is nested too deep, or is sure to pass `limit` when it is stored."""
    _measure(value, limit, limit, 0)


def _measure(value: Any, limit: int, room: int, depth: int) -> int:
    """The room that is left after `value`, which takes at least this much when it is stored."""
    room -= len(value) + 1 if isinstance(value, str | bytes) else 1
    if room < 0:
        raise TooBig(limit)
    if type(value) in _LEAVES or (parts := parts_of(value)) is None:
        return room
    if depth >= MAX_DEPTH:
        raise Refusal(f"it is nested over {MAX_DEPTH} deep, or contains itself")
    for place, part in parts:
        room -= len(place) if isinstance(place, str) else 0
        room = _measure(part, limit, room, depth + 1)
    return room


def _change(given: Any, back: Any, path: list[str | int]) -> str | None:
    """How `back` differs from `given` in type or value, if it does; `path` is left at the place."""
    kind = type(given)
    if kind is not type(back) and not (kind is int and type(back) is float):
        return f"this {kind.__qualname__} would come back as {type(back).__qualname__}"
    changed = f"this {kind.__qualname__} would come back changed"
    if kind in _LEAVES or isinstance(given, set | frozenset) or (parts := parts_of(given)) is None:
        return None if given == back else changed
    before, after = dict(parts), dict(parts_of(back) or ())
    if [(type(key), key) for key in before] != [(type(key), key) for key in after]:
        return changed
    for place, part in before.items():
        path.append(place)
        if reason := _change(part, after[place], path):
            return reason
        path.pop()
    # A model's private attributes count towards its equality, and are not stored.
    return changed if _is_model(kind) and given != back else None
