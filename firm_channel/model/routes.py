"""From a channel's name to those who want it, at a cost that does not grow with their number."""

from collections import Counter

from firm_channel.model.names import Interest, hash_of

#: Past this many names, it is cheaper to read every message's header than to send them each poll.
_MOST_HASHES = 200


class Routes[T]:
    def __init__(self) -> None:
        self._by_name: dict[str, set[T]] = {}
        self._by_prefix: dict[str, set[T]] = {}
        self._lengths = Counter[int]()
        self._hashes: list[int] | None = None

    def add(self, interest: Interest, target: T) -> None:
        self._hashes = None
        for name in interest.names:
            self._by_name.setdefault(name, set()).add(target)
        if interest.prefix is not None:
            self._by_prefix.setdefault(interest.prefix, set()).add(target)
            self._lengths[len(interest.prefix)] += 1

    def remove(self, interest: Interest, target: T) -> None:
        self._hashes = None
        for name in interest.names:
            _remove(self._by_name, name, target)
        if interest.prefix is not None:
            _remove(self._by_prefix, interest.prefix, target)
            self._lengths -= Counter([len(interest.prefix)])

    def to(self, name: str) -> set[T]:
        targets = self._by_name.get(name, set())
        for length in self._lengths:
            if more := self._by_prefix.get(name[:length]):
                targets = targets | more if targets else more
        return targets

    def hashes(self) -> list[int] | None:
        """Those of the wanted names, or None if the database should not filter by them."""
        if self._by_prefix or len(self._by_name) > _MOST_HASHES:
            return None
        self._hashes = self._hashes or [hash_of(name) for name in self._by_name]
        return self._hashes


def _remove[T](routes: dict[str, set[T]], key: str, target: T) -> None:
    routes[key].remove(target)
    if not routes[key]:
        del routes[key]
