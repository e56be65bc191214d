"""The rules for the names of queues and labels."""

from collections.abc import Iterable, Mapping
from uuid import UUID

from firm_core.errors import ConfigurationError
from firm_core.names import checked_name

LONGEST_QUEUE = 100
MOST_LABELS = 20


def checked_queue(name: object) -> str:
    text = checked_name("queue name", name, LONGEST_QUEUE)
    if text[0] in "+-" or not set(text).isdisjoint("*,;:"):
        raise ConfigurationError(
            f"The queue name {text!r} cannot hold * , ; or : or start with + or -, "
            "because workers use those to select queues."
        )
    return text


def checked_key(kind: str, key: object) -> str:
    """A limit's label, a group or a unique key, which is often just an id."""
    is_id = isinstance(key, UUID) or (type(key) is int and abs(key) < 2**256)
    return checked_name(kind, str(key) if is_id else key)


def checked_labels(labels: str | Iterable[str]) -> tuple[str, ...]:
    """Distinct labels in the order given. One label may stand for a list of one."""
    if isinstance(labels, Mapping):  # its values would be lost
        raise ConfigurationError("labels must be a list of text, such as ['tenant:acme'].")
    listed = [labels] if isinstance(labels, str) or not isinstance(labels, Iterable) else labels
    distinct: dict[str, None] = {}
    for label in listed:
        distinct[checked_name("label", label)] = None
        if len(distinct) > MOST_LABELS:
            raise ConfigurationError(f"A job has at most {MOST_LABELS} labels.")
    return tuple(distinct)
