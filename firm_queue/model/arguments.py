"""A job's arguments: checked against its signature and encoded, then decoded for the call."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from firm_core import codec
from firm_core.annotations import Shape, shapes_of
from firm_core.signatures import signature_of
from firm_queue.errors import BadArguments

#: The most that one job's encoded arguments may take.
SIZE_LIMIT = 2**20

_Kind = inspect.Parameter
_REMEMBERED_CALLS = 100


def _takes_anything(*args: object, **kwargs: object) -> None: ...


class Arguments:
    def __init__(self, job_name: str, function: Callable[..., Any] = _takes_anything) -> None:
        self._job_name = job_name
        self._function = function
        self._signature = signature_of(function)
        self._fitting: set[object] = set()

    def encode(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        # Binding costs more than all the rest, and depends only on the count and the keywords.
        call = (len(args), *kwargs) if kwargs else len(args)
        if call not in self._fitting:
            self._check_fit(call, args, kwargs)
        if self._shapes:
            args, kwargs = self._convert(args, kwargs, self._lower)
        try:
            return codec.encode_call(args, kwargs, limit=SIZE_LIMIT)
        except codec.Refusal as refusal:
            if len(refusal.path) < 2:
                raise refusal.at(f"{self._job_name}: the arguments", skip=2) from None
            raise refusal.at(self._describe(refusal.path[1]), skip=2) from None

    def decode(self, text: str) -> tuple[Sequence[Any], dict[str, Any]]:
        args, kwargs = codec.decode(text)
        if self._shapes:
            return self._convert(args, kwargs, lambda shape, _, plain: shape.rebuild(plain))
        return args, kwargs

    @property
    def positional_names(self) -> list[str]:
        """The last one starts with * if it takes all the rest."""
        return [
            "*" * (one.kind is _Kind.VAR_POSITIONAL) + name
            for name, one in self._signature.parameters.items()
            if one.kind <= _Kind.VAR_POSITIONAL
        ]

    @cached_property
    def _shapes(self) -> dict[str, Shape]:
        # Not when the job is defined: an annotation may name a class further down its module.
        return shapes_of(self._function)

    def _check_fit(self, call: object, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(self._signature.parameters)
            raise BadArguments(f"{self._job_name}({names}): {error}") from None
        if len(self._fitting) < _REMEMBERED_CALLS:
            self._fitting.add(call)

    def _convert(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        convert: Callable[[Shape, int | str, Any], Any],
    ) -> tuple[list[Any], dict[str, Any]]:
        def one(place: int | str, value: Any) -> Any:
            shape = self._shapes.get(self._parameter(place))
            return convert(shape, place, value) if shape else value

        return (
            [one(index, value) for index, value in enumerate(args)],
            {keyword: one(keyword, value) for keyword, value in kwargs.items()},
        )

    def _lower(self, shape: Shape, place: int | str, value: object) -> object:
        try:
            return shape.lower(value)
        except codec.Refusal as refusal:
            raise refusal.at(self._describe(place)) from None

    def _parameter(self, place: int | str) -> str:
        """The parameter that receives the argument at a position or keyword, if any does."""
        for index, (name, parameter) in enumerate(self._signature.parameters.items()):
            if isinstance(place, int):
                fits = index == place or parameter.kind is _Kind.VAR_POSITIONAL
            else:
                named = parameter.kind in (_Kind.POSITIONAL_OR_KEYWORD, _Kind.KEYWORD_ONLY)
                fits = (named and name == place) or parameter.kind is _Kind.VAR_KEYWORD
            if fits:
                return name
        return ""

    def _describe(self, place: int | str) -> str:
        if isinstance(place, str):
            return f"{self._job_name}: {place}"
        name = self._parameter(place)
        position = list(self._signature.parameters).index(name)
        spread = self._signature.parameters[name].kind is _Kind.VAR_POSITIONAL
        return f"{self._job_name}: {name}" + (f"[{place - position}]" if spread else "")
