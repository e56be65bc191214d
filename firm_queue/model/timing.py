"""When a schedule ticks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from firm_core.errors import ConfigurationError
from firm_core.quantities import aware, from_moment, interval, microseconds, to_moment
from firm_core.text import nearest, refuse_unknown, refusing_unknown_options
from firm_queue.model import cron

#: What becomes of the ticks that pass while no scheduler runs.
Missed = Literal["last", "skip", "all"]

_UNITS = ("weeks", "days", "hours", "minutes", "seconds")


class Timing(ABC):
    missed: Missed

    def ticks(self, after: datetime | None = None) -> Iterator[datetime]:
        """The times later than `after`, or than now, in order."""
        return self._ticks(datetime.now(UTC) if after is None else aware("after", after))

    def moments(self, after: int) -> Iterator[int]:
        return map(to_moment, self._ticks(from_moment(after)))

    def latest(self, first: int, until: int) -> int:
        """The last tick from `first` to `until`, without going through years of them."""
        reach = 1000
        while next(self.moments(start := max(until - reach, first - 1))) > until and start >= first:
            reach *= 4
        last = first
        for moment in self.moments(start):
            if moment > until:
                break
            last = moment
        return last

    @abstractmethod
    def _ticks(self, after: datetime) -> Iterator[datetime]: ...

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """As `restored` reads it."""


@refusing_unknown_options
@dataclass(frozen=True, init=False)
class Cron(Timing):
    """Five fields, or a name such as `@daily`, on the wall clock of `timezone`.

    When the clocks change, a time that is skipped runs at the change, and one that repeats runs
    once. An expression for every hour runs in every real hour.
    """

    expression: str
    timezone: str
    missed: Missed

    def __init__(
        self, expression: str, timezone: str | ZoneInfo = "UTC", *, missed: Missed = "last"
    ) -> None:
        refuse_unknown("choice for missed", [missed], get_args(Missed))
        vars(self).update(
            expression=cron.checked(expression), timezone=_zone(timezone), missed=missed
        )

    def _ticks(self, after: datetime) -> Iterator[datetime]:
        return cron.ticks(self.expression, ZoneInfo(self.timezone), after)

    def stored(self) -> dict[str, Any]:
        return {"expression": self.expression, "timezone": self.timezone, "missed": self.missed}

    def __str__(self) -> str:
        return f"{self.expression} ({self.timezone})"


@refusing_unknown_options
@dataclass(frozen=True, init=False)
class Every(Timing):
    """A fixed length of real time, counted from `start`, or else from midnight UTC of 1970."""

    period: timedelta
    _: KW_ONLY
    start: datetime | None
    missed: Missed

    def __init__(
        self,
        period: timedelta | float | str = 0,
        *,
        weeks: float = 0,
        days: float = 0,
        hours: float = 0,
        minutes: float = 0,
        seconds: float = 0,
        start: datetime | None = None,
        missed: Missed = "last",
    ) -> None:
        refuse_unknown("choice for missed", [missed], get_args(Missed))
        try:
            length = timedelta(
                weeks=weeks, days=days, hours=hours, minutes=minutes, seconds=seconds
            )
        except TypeError, ValueError, OverflowError:
            raise ConfigurationError(f"Every takes numbers of {', '.join(_UNITS)}.") from None
        if period:
            length += timedelta(seconds=interval("Every's period", period))
        if not timedelta(milliseconds=10) <= length <= timedelta(days=36500):
            raise ConfigurationError("Every needs from 10 ms to 100 years, as in Every(hours=24).")
        start = None if start is None else aware("start", start).astimezone(UTC)
        vars(self).update(period=length, start=start, missed=missed)

    def _ticks(self, after: datetime) -> Iterator[datetime]:
        start = self.start or from_moment(0)
        number = max((after - start) // self.period + 1, 0)
        while True:
            yield start + number * self.period
            number += 1

    def stored(self) -> dict[str, Any]:
        start = self.start and to_moment(self.start)
        length = microseconds(self.period.total_seconds())
        return {"period": length, "start": start, "missed": self.missed}

    def __str__(self) -> str:
        return f"every {self.period}"


def restored(stored: dict[str, Any]) -> Timing:
    if "expression" in stored:
        return Cron(**stored)
    start = None if stored["start"] is None else from_moment(stored["start"])
    return Every(timedelta(microseconds=stored["period"]), start=start, missed=stored["missed"])


def _zone(given: object) -> str:
    name = "UTC" if given is UTC or given == "utc" else getattr(given, "key", given)
    try:
        return ZoneInfo("" if name == "localtime" else name).key  # type: ignore[arg-type]
    except LookupError, OSError, TypeError, ValueError:
        similar = nearest(str(name).title(), available_timezones()) or "Europe/Berlin"
        raise ConfigurationError(
            f"timezone must name a time zone, such as {similar!r}, not {given!r:.80}."
        ) from None
