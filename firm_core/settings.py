"""The one settings reader. A value comes from a `FIRM_*` variable, from code, or is the default.

A command's flags come first because they set the variables, which child processes inherit too.
"""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Protocol

from firm_core.errors import ConfigurationError
from firm_core.text import unknown

Parser = Callable[[str, Any], Any]

#: Each package answers for the variables under its own prefix.
_PREFIXES = ("FIRM_QUEUE_", "FIRM_CACHE_", "FIRM_CHANNEL_", "FIRM_AUDIT_", "FIRM_DASHBOARD_")
_SHARED = ("FIRM_DATABASE_URL", "FIRM_APP", "FIRM_APP_PATH", "FIRM_LOG_LEVEL", "FIRM_LOG_FORMAT")


class Settings(Protocol):
    """A frozen dataclass whose fields are made by `setting`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    prefix: ClassVar[str]


def setting(default: object, parse: Parser, description: str, *, secret: bool = False) -> Any:
    """A `secret` is never shown, and has no flag, which other users of the machine could see."""
    metadata = {"parse": parse, "help": description}
    return dataclasses.field(default=default, repr=not secret, metadata=metadata)


def optional(parse: Parser) -> Parser:
    """A parser that also takes None, or the word "none", for no value."""

    def parse_or_none(name: str, value: object) -> object:
        return None if str(value).strip().lower() == "none" else parse(name, value)

    return parse_or_none


def secrets(shortest: int) -> Parser:
    """A parser of one secret or several: a list, or text with commas between them."""

    def parse(name: str, value: object) -> tuple[bytes, ...]:
        if isinstance(value, str):
            value = [part.strip() for part in value.split(",")]
        given = value if isinstance(value, list | tuple) else [value]
        found: list[Any] = [
            one.encode(errors="surrogatepass") if type(one) is str else one for one in given
        ]
        if not found or not all(type(one) is bytes and len(one) >= shortest for one in found):
            raise ConfigurationError(
                f"{name} must be one or more random secrets of at least {shortest} characters, "
                "with commas only between them. "
                'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        return tuple(found)

    return parse


def read[S: Settings](
    kind: type[S], code: Mapping[str, object], *, beside: Iterable[str] = ()
) -> S:
    """`beside` names the caller's other parameters, which a misspelling may be nearer to."""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in code:
        if name not in fields:
            raise unknown("setting", name, [*fields, *beside])
    values, sources = {}, {}
    for name, field in fields.items():
        parse, variable = field.metadata["parse"], kind.prefix + name.upper()
        # Each layer is parsed, so that a mistake shows even while another layer hides it.
        if name in code:
            values[name] = parse(name, code[name])
            sources[name] = "code"
        # An empty secret is one that failed to arrive, and must not count as not wanted.
        if os.environ.get(variable) or (variable in os.environ and not field.repr):
            values[name], sources[name] = parse(variable, os.environ[variable]), variable
    return with_sources(kind(**values), sources)


def with_sources[S: Settings](settings: S, sources: Mapping[str, str]) -> S:
    object.__setattr__(settings, "_sources", sources)
    return settings


def sources_of(settings: Settings) -> Mapping[str, str]:
    """For each setting that is not at its default: "code", or the name of its variable."""
    return getattr(settings, "_sources", {})


def strays(kind: type[Settings]) -> list[str]:
    """A complaint for each `FIRM_*` variable that nothing reads, without its value."""
    known = [*_SHARED, *(kind.prefix + field.name.upper() for field in dataclasses.fields(kind))]
    others = tuple(prefix for prefix in _PREFIXES if prefix != kind.prefix)
    return [
        str(unknown("variable", name, known))
        for name in os.environ
        if name.startswith("FIRM_") and name not in known and not name.startswith(others)
    ]


def report_strays(kind: type[Settings], log: logging.Logger) -> None:
    for complaint in strays(kind):
        log.warning("%s", complaint)
