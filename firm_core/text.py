"""Users' text on its way into a log line, a terminal, a text column or an error message."""

import difflib
import functools
from collections.abc import Collection, Iterable

from firm_core.errors import UnknownOption
from firm_core.signatures import signature_of


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out so that they do nothing."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def storable(text: str, limit: int) -> str:
    """`text` without its middle if it passes `limit`, and with nothing that a database refuses."""
    if len(text) > limit:
        keep = limit // 2 - 25
        text = f"{text[:keep]} [{len(text) - 2 * keep:,} characters cut] {text[-keep:]}"
    return text.replace("\0", "\\x00").encode("utf-8", "backslashreplace").decode()


def escaped(text: str) -> str:
    """Printable ASCII, which no character set changes. It starts with another if `text` does."""
    return text.encode("unicode_escape").decode()


def unescaped(stored: str) -> str:
    return stored.encode().decode("unicode_escape") if "\\" in stored else stored


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def spoken(seconds: float) -> str:
    """A duration, to the unit that a person would say."""
    for unit, length, least in (("d", 86400, 2), ("h", 3600, 2), ("min", 60, 2), ("s", 1, 10)):
        if seconds >= least * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{max(seconds, 0) * 1000:.0f} ms"


def spoken_size(size: float) -> str:
    for unit, power in (("GB", 30), ("MB", 20), ("kB", 10)):
        if size >= 2**power:
            return f"{size / 2**power:,.1f} {unit}"
    return counted(int(size), "byte")


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(str(name), list(known), n=1)), None)


def unknown(kind: str, name: str, known: Iterable[str]) -> UnknownOption:
    """The error for a name that does not exist, with the nearest that does."""
    names = sorted(known)
    similar = nearest(name, names)
    advice = f"Did you mean {similar!r}?" if similar else f"Choose from {', '.join(names)}."
    return UnknownOption(f"Unknown {kind} {name!r}. {advice}")


def refuse_unknown(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def refusing_unknown_options[C: type](kind: C) -> C:
    """Make a class answer a misspelt keyword with the nearest name."""
    construct = kind.__init__  # type: ignore[misc]
    known = list(signature_of(construct).parameters)[1:]

    @functools.wraps(construct)
    def checking(self: object, /, *args: object, **options: object) -> None:
        refuse_unknown(f"{kind.__name__} option", options, known)
        construct(self, *args, **options)

    kind.__init__ = checking  # type: ignore[misc]
    return kind
