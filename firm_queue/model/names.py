"""The rules for the names of jobs, queues and labels."""

from collections.abc import Iterable, Mapping

from firm_core.errors import ConfigurationError

LONGEST_NAME = 200
LONGEST_QUEUE = 100
MOST_LABELS = 20


def checked_name(kind: str, name: object, longest: int = LONGEST_NAME) -> str:
    if not isinstance(name, str):
        problem = f"must be text, not {type(name).__name__}"
    elif not 0 < len(name) <= longest:
        problem = f"must have 1 to {longest} characters"
    elif not name.isprintable() or name != name.strip():
        problem = "must have no control character, and no space at either end"
    else:
        return str.__str__(name)  # the value of an enum that mixes in str
    raise ConfigurationError(f"The {kind} {name!r:.80} {problem}.")


def checked_queue(name: object) -> str:
    text = checked_name("queue name", name, LONGEST_QUEUE)
    if text[0] in "+-" or not set(text).isdisjoint("*,;:"):
        raise ConfigurationError(
            f"The queue name {text!r} cannot hold * , ; or : or start with + or -, "
            "because workers use those to select queues."
        )
    return text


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
