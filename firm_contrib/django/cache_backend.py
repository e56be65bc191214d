"""A backend for Django's `CACHES`."""

import hashlib
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache

from firm_cache import Cache, NotACounter, ValueTooLarge
from firm_cache.model.space import LONGEST_KEY
from firm_contrib.django.configuration import options_of
from firm_contrib.django.database import with_its_database

#: Django makes a backend for each thread and task. Those with the same settings share a `Cache`.
_shared: list[tuple[dict[str, Any], Cache]] = []
_lock = threading.Lock()


def _cache_for(options: dict[str, Any]) -> Cache:
    with _lock:
        if not (found := [cache for known, cache in _shared if known == options]):
            found = [Cache(**with_its_database(options))]
            _shared.append((options, found[0]))
        return found[0]


class CacheBackend(BaseCache):
    """`LOCATION` is the namespace, and `OPTIONS` has the keywords of `Cache`, in either case."""

    def __init__(self, location: str, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        own = {name.lower(): value for name, value in params.get("OPTIONS", {}).items()}
        own.pop("cull_frequency", None)  # the oldest entries go, a few at a time
        # Django stores any object that pickles, and a timeout of None never passes.
        defaults = {"coder": "pickle", "max_age": None, "namespace": "django"}
        own |= {"namespace": location} if location else {}
        self.cache = _cache_for(defaults | options_of("cache") | own)

    def get(self, key: object, default: Any = None, version: int | None = None) -> Any:
        return self.cache.get(self._key(key, version), default)

    def get_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        given = {self._key(key, version): key for key in keys}
        return {given[key]: value for key, value in self.cache.get_many(given).items()}

    def set(
        self, key: object, value: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        self._set(self._key(key, version), value, self._ttl(timeout))

    def set_many(
        self, data: Mapping[Any, object], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        given, ttl = {self._key(key, version): key for key in data}, self._ttl(timeout)
        try:
            self.cache.set_many({ours: data[key] for ours, key in given.items()}, ttl=ttl)
        except ValueTooLarge:
            return [key for ours, key in given.items() if not self._set(ours, data[key], ttl)]
        return []

    def add(
        self, key: object, value: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        try:
            return self.cache.add(self._key(key, version), value, ttl=self._ttl(timeout))
        except ValueTooLarge:
            return False

    def touch(
        self, key: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        return self.cache.touch(self._key(key, version), ttl=self._ttl(timeout))

    def incr(self, key: object, delta: int = 1, version: int | None = None) -> Any:
        try:
            return self.cache.increment(self._key(key, version), delta, existing=True)
        except KeyError:
            raise ValueError(f"Key {key!r} not found") from None
        except NotACounter:  # such as a float, which is then added as DatabaseCache does it
            return super().incr(key, delta, version)

    def delete(self, key: object, version: int | None = None) -> bool:
        return self.cache.delete(self._key(key, version))

    def delete_many(self, keys: Iterable[Any], version: int | None = None) -> None:
        self.cache.delete_many([self._key(key, version) for key in keys])

    def clear(self) -> None:
        self.cache.clear()

    def _set(self, key: str, value: object, ttl: float | None) -> bool:
        try:
            self.cache.set(key, value, ttl=ttl)
        except ValueTooLarge as error:
            # A large page must not fail for being cached, nor must its older value stay.
            self.cache.delete(key)
            self.cache._events.error("A value is too large to cache", error, then_quiet=30)
            return False
        return True

    def _key(self, key: object, version: int | None) -> str:
        made: str = self.make_and_validate_key(key, version)
        if len(made) <= LONGEST_KEY // 4:
            return made
        return f"{made[:100]}#{hashlib.sha256(made.encode(errors='surrogatepass')).hexdigest()}"

    def _ttl(self, timeout: Any) -> float | None:
        timeout = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        return None if timeout is None else max(timeout, 0)
