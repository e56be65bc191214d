"""A function whose results are fetched from a cache."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Protocol

from firm_cache.fetcher import Fetcher
from firm_cache.model.fingerprint import fingerprint
from firm_cache.model.terms import FetchOptions, Terms, read_terms
from firm_core.annotations import Shape, result_shape_of
from firm_core.errors import ConfigurationError
from firm_core.names import checked_name, name_of, supersedes
from firm_core.signatures import signature_of


class Memoized[**P, R](Protocol):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def key_for(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """The key of this call's entry, for `cache.delete`."""

    def __get__(self, instance: object, owner: type | None = None) -> Memoized[..., R]: ...


class Memo:
    """The key, terms and shape of each call of one function."""

    def __init__(
        self,
        fetcher: Fetcher,
        function: Callable[..., Any],
        name: str | None,
        key: Callable[..., object] | None,
        options: Any,
    ) -> None:
        _check_function(function)
        if key is not None and not callable(key):
            raise ConfigurationError("key must be a function of the same arguments.")
        self.function = function
        self.name = checked_name("name", name_of(function) if name is None else name)
        self._fetcher = fetcher
        self._signature = signature_of(function)
        self._key = key
        self._tags = options.pop("tags") if callable(options.get("tags")) else None
        self._options = options
        self._terms = read_terms(fetcher.space, self._options, FetchOptions)

    def may_replace(self, other: Memo) -> bool:
        return self.function is other.function or supersedes(self.function, other.function)

    def wrapper(self) -> Any:
        fetcher = self._fetcher

        def call(*args: Any, **kwargs: Any) -> Any:
            return fetcher.fetch(*self._fetch_arguments(args, kwargs))

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await fetcher.afetch(*self._fetch_arguments(args, kwargs))

        # A real function binds as a method, and frameworks can tell whether it is async.
        chosen = acall if inspect.iscoroutinefunction(self.function) else call
        wrapper: Any = functools.wraps(self.function)(chosen)
        wrapper.key_for = self.key_for
        return wrapper

    def key_for(self, /, *args: Any, **kwargs: Any) -> str:
        return self._key_of(self._bind(args, kwargs))

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        """One form for all the ways to spell a call."""
        bound = self._signature.bind(*args, **dict(sorted(kwargs.items())))
        bound.apply_defaults()
        return bound

    def _key_of(self, bound: inspect.BoundArguments) -> str:
        picked = {"key": self._key(*bound.args, **bound.kwargs)} if self._key else bound.arguments
        return f"{self.name}:{fingerprint(self.name, picked)}"

    @functools.cached_property
    def _shape(self) -> Shape | None:
        # At the first call, when the annotation's names have been defined.
        return None if self._fetcher.coder.keeps_classes else result_shape_of(self.function)

    def _fetch_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[str, Callable[[], Any], Terms, Shape | None]:
        bound, terms = self._bind(args, kwargs), self._terms
        if self._tags:
            options = self._options | {"tags": self._tags(*bound.args, **bound.kwargs)}
            terms = read_terms(self._fetcher.space, options, FetchOptions)
        compute = functools.partial(self.function, *args, **kwargs)
        return self._key_of(bound), compute, terms, self._shape


def _check_function(function: object) -> None:
    if isinstance(function, staticmethod | classmethod):
        raise ConfigurationError(f"Put @{type(function).__name__} above memoize, not below it.")
    if not callable(function):
        raise ConfigurationError(
            f"memoize decorates a function, not {function!r:.80}. Its options have names: ttl=60."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigurationError(f"{function!r} is a generator, which has no result to store.")
