"""Actions, types, ids and names, as they are stored."""

import functools

from firm_core.errors import UnstorableValue
from firm_core.names import checked_name
from firm_core.text import escaped

LONGEST_WORD = 200
LONGEST_TEXT = 1000


def word(kind: str, value: object) -> str:
    """An action, a type or a role: one of the few that the application's code chooses."""
    return _word(kind, value) if type(value) is str else _word.__wrapped__(kind, value)


@functools.lru_cache(maxsize=1024)
def _word(kind: str, value: object) -> str:
    return text(kind, checked_name(kind, value, LONGEST_WORD), LONGEST_WORD)


def text(kind: str, value: str, longest: int = LONGEST_TEXT) -> str:
    """Any text, such as a user has typed."""
    if value.isascii() and value.isalnum() and len(value) <= longest:
        return value
    stored = escaped(value[: longest + 1])
    if stored.endswith(" "):  # which MySQL would ignore as it compares
        stored = stored[:-1] + "\\x20"
    if len(stored) > longest:
        raise UnstorableValue(
            f"The {kind} passes the limit of {longest:,} characters, "
            "in which one that is not printable ASCII counts as up to 10."
        )
    return stored
