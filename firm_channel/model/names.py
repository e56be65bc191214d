"""Names of channels, as they are stored, and which of them a subscriber wants."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from firm_channel.errors import BadName
from firm_core import text
from firm_core.keys import digest

LONGEST_NAME = 1024


def escaped(name: object, kind: str = "channel's name") -> str:
    if not isinstance(name, str):
        raise BadName(f"A {kind} must be a str, not {type(name).__name__}.")
    if len(name) > LONGEST_NAME:
        raise BadName(f"A {kind} has at most {LONGEST_NAME:,} characters, not {len(name):,}.")
    return text.escaped(name)


def hash_of(stored: str) -> int:
    return digest(stored.encode())


def located(name: str) -> tuple[str, int]:
    """A name escaped, and its hash."""
    return _located(name) if type(name) is str else _located.__wrapped__(name)


@functools.lru_cache(maxsize=256)
def _located(name: str) -> tuple[str, int]:
    return (stored := escaped(name)), hash_of(stored)


@dataclass(frozen=True)
class Interest:
    """Escaped names, and perhaps a prefix."""

    names: frozenset[str]
    prefix: str | None

    @classmethod
    def of(cls, names: Iterable[str | Iterable[str]], prefix: str | None) -> Interest:
        listed = [name for one in names for name in (one if isinstance(one, _SEVERAL) else [one])]
        if any(map(callable, listed)):
            raise BadName("A function is no channel's name. Pass it as callback=.")
        if not listed and prefix is None:
            raise BadName('Name a channel, or give a prefix. prefix="" hears all of them.')
        return cls(
            frozenset(map(escaped, listed)), None if prefix is None else escaped(prefix, "prefix")
        )

    def covers(self, stored: str) -> bool:
        return stored in self.names or (self.prefix is not None and stored.startswith(self.prefix))


_SEVERAL = (list, tuple, set, frozenset)
