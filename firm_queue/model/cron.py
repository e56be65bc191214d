"""Cron expressions. croniter finds the times on a wall clock, and this puts them in real time."""

import heapq
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

lazy from croniter import CroniterBadDateError, CroniterError, croniter

from firm_core.errors import ConfigurationError

_LONGEST = 500
#: Each field's name, and how many values it has.
_FIELDS = [("minute", 60), ("hour", 24), ("day", 31), ("month", 12), ("weekday", 7)]
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAYS = "sun mon tue wed thu fri sat".split()  # noqa: SIM905
_NUMBERS = {name: n + 1 for n, name in enumerate(_MONTHS)} | {d: n for n, d in enumerate(_WEEKDAYS)}
_ITEM = re.compile(r"(?P<first>\w+)(-(?P<last>\w+))?(/\d+)?")
_MINUTE = timedelta(minutes=1)
_DAY = timedelta(days=1)


def checked(expression: object) -> str:
    """The expression in a form that croniter reads as it was meant."""

    def refusal(problem: str) -> ConfigurationError:
        return ConfigurationError(f"The cron expression {expression!r:.100} {problem}.")

    if not isinstance(expression, str) or not expression.isascii() or len(expression) > _LONGEST:
        raise refusal(f"must be ASCII text of up to {_LONGEST} characters")
    fields = expression.lower().split()
    if len(fields) == len(_FIELDS):
        try:
            fields = [_field(*pair) for pair in zip(fields, _FIELDS, strict=True)]
        except ValueError as problem:
            raise refusal(str(problem)) from None
        if fields[2] not in ("*", "?") and re.search(r"#|l\d", fields[4]):
            raise refusal("has both a day and a month's nth weekday. Make it two schedules")
    elif len(fields) != 1 or not fields[0].startswith("@") or fields == ["@reboot"]:
        raise refusal(
            "must have five fields (minute, hour, day, month, weekday), or be a name such as "
            "@daily. For seconds, use Every"
        )
    try:
        croniter(" ".join(fields), datetime(2000, 1, 1)).get_next(datetime)
    except CroniterBadDateError:
        raise refusal("names no date that will ever come") from None
    except (CroniterError, ValueError) as error:
        raise refusal(f"cannot be read: {str(error).rstrip('.')}") from None
    return " ".join(fields)


def _field(text: str, field: tuple[str, int]) -> str:
    name, size = field
    items = []
    for item in text.split(","):
        if re.match(r"[rh](\(|/|$)", item):
            raise ValueError("asks for a random or hashed time. Pick one")
        step = item.partition("/")[2]
        if step.isdigit() and int(step) > size:
            raise ValueError(
                f"has a step of {step}, but the {name} starts over after {size}. Use Every"
            )
        # croniter takes a range of one value, such as 5-5, for all values.
        match = _ITEM.fullmatch(item)
        if match and match["last"] and _value(match["first"], name) == _value(match["last"], name):
            is_whole_week = name == "weekday" and match["last"] == "7" != match["first"]
            item = item if is_whole_week else match["first"]
        items.append(item)
    return ",".join(items)


def _value(text: str, field: str) -> object:
    number = int(text) if text.isdigit() else _NUMBERS.get(text, text)
    return 0 if field == "weekday" and number == 7 else number


def ticks(expression: str, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    last = after.astimezone(UTC)
    for tick in _in_real_time(expression, zone, last):
        if tick > last:
            yield (last := tick).astimezone(zone)


def _in_real_time(expression: str, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """In order, in UTC, perhaps with repeats and from a little too early."""
    # Around a change of the clocks, a wall time that is behind us may yet come again.
    offsets = [(after + days * _DAY).astimezone(zone).utcoffset() or _DAY * 0 for days in (0, 1)]
    walls = croniter(expression, after.replace(tzinfo=None) + min(offsets))
    hours = walls.expanded[1]
    is_hourly = "*" in hours or len(hours) == 24
    second_times: list[datetime] = []
    while True:
        wall: datetime = walls.get_next(datetime)
        first, second = (wall.replace(tzinfo=zone, fold=n).astimezone(UTC) for n in (0, 1))
        if first > second:  # it is skipped
            if is_hourly:
                continue
            first = _change_between(second, first, zone)
        elif first < second and is_hourly:
            heapq.heappush(second_times, second)
        while second_times and second_times[0] < first:
            yield heapq.heappop(second_times)
        yield first


def _change_between(before: datetime, after: datetime, zone: ZoneInfo) -> datetime:
    offset = after.astimezone(zone).utcoffset()
    while before.astimezone(zone).utcoffset() != offset:
        before += _MINUTE
    return before
