"""The templates, and how values look in them. Everything is escaped, and nothing is marked safe."""

import enum
import json
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from firm_core.annotations import parts_of
from firm_core.codec import EXTRA_TYPES
from firm_core.secrecy import redacted, redacted_text
from firm_core.text import counted, spoken, spoken_size, storable
from firm_dashboard.assets import ASSETS

_MOST_PARTS, _DEEPEST = 2000, 20
_LONGEST_TEXT = 10_000


def as_data(value: object, *, indent: int | None = 2) -> str:
    """Users' data as JSON, cut to size, and without what looks like a secret."""
    plain = redacted(_Plain().of(value, 0))
    return storable(json.dumps(plain, indent=indent, ensure_ascii=False), 5 * _LONGEST_TEXT)


def relative(when: datetime) -> str:
    seconds = (datetime.now(UTC) - when).total_seconds()
    if abs(seconds) < 2:
        return "just now"
    length = spoken(abs(seconds)) if abs(seconds) >= 10 else f"{abs(seconds):.0f} s"
    return f"{length} ago" if seconds > 0 else f"in {length}"


class _Plain:
    def __init__(self) -> None:
        self._room = _MOST_PARTS

    def of(self, value: Any, depth: int) -> Any:
        self._room -= 1
        if isinstance(value, enum.Enum):
            return self.of(value.value, depth)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, bytes):
            return f"<{spoken_size(len(value))}>"
        if isinstance(value, (str, *EXTRA_TYPES)):
            return storable(str(value), _LONGEST_TEXT)
        if (parts := parts_of(value)) is None or depth == _DEEPEST or self._room <= 0:
            return f"<{type(value).__name__}>"  # a `repr` may hold anything
        listed = list(islice(parts, (room := self._room) + 1))
        shown = {str(key): self.of(part, depth + 1) for key, part in listed[:room]}
        shown |= {"…": "…"} if len(listed) > room else {}
        return list(shown.values()) if isinstance(value, list | tuple | set | frozenset) else shown


TEMPLATES = Environment(
    loader=PackageLoader("firm_dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals["assets"] = ASSETS
TEMPLATES.filters |= {
    "number": lambda number: f"{number:,.0f}",
    "counted": counted,
    "duration": spoken,
    "size": spoken_size,
    "relative": relative,
    "moment": lambda when: f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    "data": as_data,
    "discreet": redacted_text,
}
