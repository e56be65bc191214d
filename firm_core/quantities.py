"""Durations, sizes, counts and switches, as they come from code, a flag or a variable."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from firm_core.errors import ConfigurationError

Duration = timedelta | float

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LONGEST = 1000 * 365 * 86400
_LONGEST_PAGE = 10_000
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmg", start=1)
    for suffix in ("", "b", "ib")
}
BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


def seconds(name: str, value: object) -> float:
    """A duration of zero or more."""
    number = value.total_seconds() if isinstance(value, timedelta) else _number(value, _SECONDS)
    if number is None or not 0 <= number <= _LONGEST:
        raise _refusal(name, "a duration from zero to 1,000 years: seconds, or a timedelta", value)
    return number


def interval(name: str, value: object) -> float:
    """A duration above zero."""
    number = seconds(name, value)
    if number == 0:
        raise _refusal(name, "longer than zero", value)
    return number


def size(name: str, value: object) -> int:
    number = _number(value, _BYTES)
    if number is None or not 1 <= number < 2**63:
        raise _refusal(name, "a size: bytes, or text such as '512MB'", value)
    return int(number)


def count(name: str, value: object) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,18}\s*", value):
        value = int(value)
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise _refusal(name, "a whole number of 1 or more", value)
    return int(value)  # a driver would quote an enum


def page_size(value: object, advice: str) -> int:
    if (limit := count("limit", value)) > _LONGEST_PAGE:
        raise ConfigurationError(f"limit is at most {_LONGEST_PAGE:,}. {advice}")
    return limit


def switch(name: str, value: object) -> bool:
    state = BOOLEANS.get(str(value).strip().lower())
    if state is None:
        raise _refusal(name, "true or false", value)
    return state


def port(name: str, value: object) -> int:
    """Zero leaves the choice to the system."""
    if not (re.fullmatch(r"\s*[0-9]{1,5}\s*", str(value)) and int(str(value)) < 2**16):
        raise _refusal(name, "a port, such as 8080", value)
    return int(str(value))


def address(name: str, value: object) -> tuple[str, int]:
    """Where to listen: a host and a port, or a port alone, which means loopback."""
    host, _, number = str(value).strip().rpartition(":")
    return host.strip("[]") or "127.0.0.1", port(name, number)


def microseconds(duration: float) -> int:
    return round(duration * 1_000_000)


def to_moment(when: datetime) -> int:
    """An aware datetime as it is stored: microseconds since the epoch."""
    return (when - _EPOCH) // _MICROSECOND


def from_moment(moment: int) -> datetime:
    return _EPOCH + moment * _MICROSECOND


def _number(value: object, units: Mapping[str, float]) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", value.lower())
        if match and match[2] in units:
            return float(match[1]) * units[match[2]]
    return None


def _refusal(name: str, expected: str, value: object) -> ConfigurationError:
    return ConfigurationError(f"{name} must be {expected}, not {value!r:.80}")


def aware(name: str, when: object) -> datetime:
    if not isinstance(when, datetime) or when.utcoffset() is None:
        raise ConfigurationError(
            f"{name} must be a datetime with a time zone, such as datetime.now(UTC), "
            f"not {when!r:.80}."
        )
    return when
