"""Limits as users declare them, and as they apply to one job's arguments."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from types import EllipsisType
from typing import Any

from firm_core.errors import ConfigurationError
from firm_core.quantities import Duration, count, interval, microseconds
from firm_core.text import refusing_unknown_options
from firm_queue.model.job import Cap
from firm_queue.model.labeller import Labeller, labeller
from firm_queue.model.names import checked_key
from firm_queue.model.semaphore import Pace, Rule

Label = str | Callable[..., object] | None

_MOST_LIMITS = 10
_NUMBERS = ("running", "waiting", "total")
_RATES = ("rate", "enqueue_rate")


@refusing_unknown_options
@dataclass(frozen=True)
class Rate:
    """At most `count` within any stretch of `per`."""

    count: int
    per: Duration

    def __post_init__(self) -> None:
        _ = self.pace

    @property
    def pace(self) -> Pace:
        return count("A Rate's count", self.count), microseconds(interval("per", self.per))


@refusing_unknown_options
@dataclass(frozen=True)
class Limit:
    """Holds for all the jobs that have this label, whatever their names, across all workers.

    `label` is text, or a quick function of the job's arguments. None opts out, and without one it
    is the job's name. A job over `running` or `rate` waits as blocked. An enqueue over `waiting`,
    `total` or `enqueue_rate` raises `LimitReached`, or with `drop` makes a discarded job.
    """

    label: Label | EllipsisType = ...
    _: KW_ONLY
    running: int | None = None
    rate: Rate | None = None
    waiting: int | None = None
    total: int | None = None
    enqueue_rate: Rate | None = None
    drop: bool = False

    def __post_init__(self) -> None:
        for name in _NUMBERS:
            if (number := getattr(self, name)) is not None:
                object.__setattr__(self, name, count(name, number))
        for name in _RATES:
            if not isinstance(getattr(self, name), Rate | None):
                raise ConfigurationError(f"{name} must be a Rate, such as Rate(10, per=60).")
        if not (self.is_at_start or self.is_at_enqueue):
            raise ConfigurationError(f"A Limit needs one of {', '.join(_NUMBERS + _RATES)}.")
        if not isinstance(self.drop, bool) or (self.drop and not self.is_at_enqueue):
            raise ConfigurationError("drop=True goes with waiting, total or enqueue_rate.")
        if inspect.iscoroutinefunction(self.label):
            raise ConfigurationError("A label's function cannot be async.")
        if not (self.label in (None, ...) or callable(self.label)):
            checked_key("label", self.label)

    @property
    def is_at_start(self) -> bool:
        return bool(self.running or self.rate)

    @property
    def is_at_enqueue(self) -> bool:
        return bool(self.waiting or self.total or self.enqueue_rate)


class Limits:
    """Those of one job."""

    def __init__(self, given: object, name: str, function: Callable[..., Any]) -> None:
        listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(one, Limit) for one in listed) or len(listed) > _MOST_LIMITS:
            raise ConfigurationError(f"limits must be a Limit, or a list of up to {_MOST_LIMITS}.")
        self._all = [
            (one, labeller(name if one.label is ... else one.label, name, function))
            for one in listed
        ]
        self._at_start: list[tuple[Labeller, int | None, tuple[Pace, ...]]] = [
            (label_of, one.running, (one.rate.pace,) if one.rate else ())
            for one, label_of in self._all
            if one.is_at_start
        ]
        #: Changes when a deploy changes what holds as the job starts. Empty if nothing does.
        self.summary = "".join(
            repr((one.running, one.rate and one.rate.pace, _summary(one.label)))
            for one, _ in self._all
            if one.is_at_start
        )

    def at_enqueue(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[list[str], tuple[Cap, ...]]:
        """The labels of all the limits, and what must hold now."""
        labels, caps = [], []
        for limit, label_of in self._all:
            if (label := label_of(args, kwargs)) is not None:
                labels.append(label := checked_key("label", label))
                if limit.is_at_enqueue:
                    pace = limit.enqueue_rate.pace if limit.enqueue_rate else None
                    caps.append(Cap(label, limit.waiting, limit.total, pace, limit.drop))
        return labels, tuple(caps)

    def at_start(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Rule]:
        """One rule for each label."""
        rules: dict[str, Rule] = {}
        for label_of, running, rates in self._at_start:
            if (given := label_of(args, kwargs)) is not None:
                if other := rules.get(label := checked_key("label", given)):
                    running = min(filter(None, (running, other.running)), default=None)
                    rates = other.rates + rates
                rules[label] = Rule(label, running, rates)
        return list(rules.values())


def _summary(label: object) -> object:
    if code := getattr(label, "__code__", None):
        return code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)]
    return type(label).__name__ if callable(label) else label
