"""Where and when a job is enqueued."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypedDict
from uuid import UUID

from msgspec import Struct
from msgspec.structs import replace

from firm_core import keys
from firm_core.errors import ConfigurationError
from firm_core.quantities import Duration, microseconds, seconds, switch, to_moment
from firm_core.text import unknown
from firm_queue.model.job import Job
from firm_queue.model.names import checked_key, checked_labels, checked_queue

MOST_AFTER = 1000

_LATEST = datetime(9000, 1, 1, tzinfo=UTC)

Key = str | int | UUID


class Using(TypedDict, total=False):
    """The options of `using`. None leaves an option as it was."""

    queue: str | None
    priority: int | None
    labels: str | Iterable[str] | None
    delay: Duration | None
    at: datetime | None
    #: Its jobs run one at a time, in the order of their enqueues.
    group: Key | None
    #: While a job of this name with this key is waiting, the enqueue returns that one.
    unique: Key | None
    #: With `unique`: the waiting job gets this enqueue's arguments and time.
    replace: bool | None
    #: It runs when these jobs have finished.
    after: Job | str | Iterable[Job | str] | None


class Options(Struct, frozen=True):
    queue: str = "default"
    priority: int = 0
    labels: tuple[str, ...] = ()
    delay: int = 0
    at: int | None = None
    group: str | None = None
    unique: str | None = None
    replace: bool = False
    after: tuple[str, ...] = ()

    def changed(self, given: Mapping[str, Any]) -> Options:
        """These options with `given` checked and laid over them. Labels add up."""
        changes = {}
        for name, value in given.items():
            if name not in _CHECKS:
                raise unknown("option", name, [*_CHECKS, "conn"])
            if value is not None:
                changes[name] = _CHECKS[name](value)
        if "delay" in changes and "at" in changes:
            raise ConfigurationError("Give a job either delay= or at=, not both.")
        if "delay" in changes or "at" in changes:
            changes = {"delay": 0, "at": None, **changes}
        if "labels" in changes:
            changes["labels"] = checked_labels(self.labels + changes["labels"])
        if changes.get("replace") and not changes.get("unique", self.unique):
            raise ConfigurationError("replace=True goes with unique=, which says what to replace.")
        changed = replace(self, **changes) if changes else self
        if changed.after and changed.unique:
            raise ConfigurationError(
                "Give a job either after= or unique=: a waiting twin would not wait for these jobs."
            )
        return changed


def _priority(value: object) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not -(2**31) <= value < 2**31:
        raise ConfigurationError(
            f"priority must be a whole number of 32 bits, lower first, not {value!r}"
        )
    return int(value)


def _at(value: object) -> int:
    if not isinstance(value, datetime) or value.utcoffset() is None or value > _LATEST:
        raise ConfigurationError(
            f"at must be a datetime with a time zone, before the year 9000, not {value!r}. "
            "For a duration, use delay=."
        )
    return max(0, to_moment(value))


def _after(value: object) -> tuple[str, ...]:
    ids: dict[str, None] = {}
    for job in value if isinstance(value, Iterable) and not isinstance(value, str) else [value]:
        job_id = getattr(job, "id", job) if hasattr(job, "group") else job
        if not (isinstance(job_id, str) and keys.is_key(job_id)):
            shown = repr(job) if isinstance(job, str) else type(job).__name__
            raise ConfigurationError(f"after takes enqueued jobs or their ids, not {shown:.60}.")
        ids[job_id] = None
        if len(ids) > MOST_AFTER:
            raise ConfigurationError(f"after takes at most {MOST_AFTER:,} jobs. Use a batch.")
    return tuple(ids)


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "queue": checked_queue,
    "priority": _priority,
    "labels": checked_labels,
    "delay": lambda value: microseconds(seconds("delay", value)),
    "at": _at,
    "group": lambda value: checked_key("group", value),
    "unique": lambda value: checked_key("unique key", value),
    "replace": lambda value: switch("replace", value),
    "after": _after,
}
