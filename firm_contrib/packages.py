"""Finds the objects that a command about all the packages works on."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from firm_core.console import apps
from firm_core.errors import ConfigurationError, MigrationNeeded

KINDS = {"queue": "Queue", "cache": "Cache", "channel": "Channel", "audit": "AuditLog"}
#: The source of the database that an object has during a test.
FIXTURE = "the firm_url fixture"


class Found(NamedTuple):
    package: str
    #: A `Queue`, `Cache`, `Channel` or `AuditLog`.
    source: Any
    #: Whether it is the application's own, and not one that we made on the same database.
    is_declared: bool

    @property
    def is_in_use(self) -> bool:
        return self.is_declared or self.source._databases[0].has_tables()


def kinds() -> dict[str, Any]:
    return {
        package: getattr(importlib.import_module(f"firm_{package}"), name)
        for package, name in KINDS.items()
    }


def checked(objects: Sequence[Any], taker: str) -> Sequence[Any]:
    if not objects or not all(isinstance(one, tuple(kinds().values())) for one in objects):
        raise ConfigurationError(f"Give {taker} your Queue, Cache, Channel or AuditLog.")
    return objects


def find(app: str | None, url: str | None) -> list[Found]:
    """Every package, whether it has tables or not. They are closed with the command."""
    with apps.importing_for_good():
        classes = kinds()
    own = apps.load(app, url, list(classes.values())) if app else []
    found = []
    for package, kind in classes.items():
        found += [Found(package, one, True) for one in own if isinstance(one, kind)]
        # A package that the module does not show may be used elsewhere, on the same environment.
        if not any(isinstance(one, kind) for one in own) and (
            not own or apps.follows_environment(own[0])
        ):
            # It does not know the application's limits, so it deletes nothing by itself.
            bare = {"cache": {"evict": False}, "audit": {"prune": False}}.get(package, {})
            found.append(Found(package, kind(apps.checked_url(url), **bare), False))
    for one in found:
        apps.close_with_the_command(one.source, is_declared=one.is_declared)
    return found


def with_those_in_use(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--app` and `--database-url`, and pass the packages that have tables first."""

    @apps.app_option
    @apps.database_option
    @functools.wraps(command)
    def with_options(app: str | None, database_url: str | None, **params: Any) -> None:
        found = find(app, database_url)
        if not (in_use := [one for one in found if one.is_in_use]):
            where = found[0].source._databases[0].connector
            raise MigrationNeeded(
                f"{where.shown} (from {where.source}) has no tables of firm's. "
                "Check --app or --database-url, or run `firm migrate`."
            )
        command(in_use, **params)

    return with_options
