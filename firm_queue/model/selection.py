"""Which queues a worker serves, in which order, and with how many threads."""

import re
from dataclasses import dataclass

from firm_core.errors import ConfigurationError
from firm_core.quantities import count
from firm_queue.model.names import checked_queue


@dataclass(frozen=True)
class Pattern:
    """A queue's name, or the start of one. The empty prefix is `*`."""

    text: str
    is_prefix: bool

    def matches(self, queue: str) -> bool:
        return queue.startswith(self.text) if self.is_prefix else queue == self.text

    def covers(self, other: Pattern) -> bool:
        return self.matches(other.text) and (self.is_prefix or not other.is_prefix)


@dataclass(frozen=True)
class Pool:
    """Queues that share threads. An earlier pattern is emptied before a later one is touched."""

    text: str
    included: tuple[Pattern, ...]
    excluded: tuple[Pattern, ...] = ()
    threads: int | None = None
    concurrency: int | None = None

    def serves(self, queue: str) -> bool:
        return any(pattern.matches(queue) for pattern in self.included) and not any(
            pattern.matches(queue) for pattern in self.excluded
        )


ANY_QUEUE = Pattern("", is_prefix=True)
EVERYTHING = (Pool("*", (ANY_QUEUE,)),)


def parse_pools(name: str, value: object) -> tuple[Pool, ...]:
    """Read `mail,report*,-reporting:5;serial:1`. A list stands for its items joined by commas."""
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    try:
        if not isinstance(value, str) or not value.strip(" ;"):
            raise ConfigurationError("Name at least one queue, or '*' for all.")
        return tuple(_pool(part.strip()) for part in value.split(";") if part.strip())
    except ConfigurationError as error:
        raise ConfigurationError(f"{name} cannot be {value!r}. {error}") from None


def _pool(text: str) -> Pool:
    listed, colon, sizes = text.partition(":")
    items = [item.strip() for item in re.sub(r",\s*$", "", listed).split(",")]
    excluded = tuple(_pattern(item[1:]) for item in items if item.startswith("-"))
    included = tuple(_pattern(item) for item in items if not item.startswith("-")) or (ANY_QUEUE,)
    for pattern in excluded:
        if not any(one.covers(pattern) or pattern.covers(one) for one in included):
            raise ConfigurationError(
                f"Leaving out {pattern.text!r} changes nothing, because nothing else in the list "
                "includes it. To leave out several queues, give each a minus: '-a,-b'."
            )
    for pattern in included:
        if any(one.covers(pattern) for one in excluded):
            raise ConfigurationError(
                f"{pattern.text or '*'!r} is also left out, so it would never be served."
            )
    if not colon:
        return Pool(text, included, excluded)
    threads, slash, concurrency = sizes.partition("/")
    return Pool(
        text,
        included,
        excluded,
        count("The thread count after ':'", threads),
        count("The async concurrency after '/'", concurrency if slash else threads),
    )


def _pattern(text: str) -> Pattern:
    if text == "*":
        return ANY_QUEUE
    return Pattern(checked_queue(text.removesuffix("*")), is_prefix=text.endswith("*"))
