"""The `FIRM` setting."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS

from firm_core.errors import ConfigurationError
from firm_core.text import refuse_unknown

_KINDS: dict[str, Any] = {
    "DATABASE": str,
    "IMPORTS": list | tuple,
    **dict.fromkeys(("QUEUE", "CACHE", "CHANNEL", "AUDIT", "DASHBOARD"), Mapping),
}


def given() -> Mapping[str, Any]:
    found = getattr(settings, "FIRM", {})
    if not isinstance(found, Mapping):
        raise ConfigurationError(f"The FIRM setting must be a dict, not {type(found).__name__}.")
    refuse_unknown("key of the FIRM setting", found, _KINDS)
    for key, value in found.items():
        if not isinstance(value, _KINDS[key]):
            wanted = {"DATABASE": "an alias", "IMPORTS": "a list"}.get(key, "a dict")
            raise ConfigurationError(f"FIRM[{key!r}] must be {wanted}, not {type(value).__name__}.")
    return found


def options_of(package: str) -> dict[str, Any]:
    """The keywords of its constructor. `database` is an alias in `DATABASES`."""
    found = given()
    return {"database": found.get("DATABASE", DEFAULT_DB_ALIAS), **found.get(package.upper(), {})}
