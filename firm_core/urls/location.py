"""Choose the database and bring its URL into one form."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlalchemy import URL

from firm_core.errors import ConfigurationError
from firm_core.urls import mysql, postgresql, sqlite
from firm_core.urls.display import shown
from firm_core.urls.parsing import parse, repair

_NORMALISE = {
    "sqlite": sqlite.normalise,
    "postgresql": postgresql.normalise,
    "mysql": mysql.normalise,
}


@dataclass(frozen=True, repr=False)
class Location:
    """A database, and who named it. Connect with `open_engine`: some options are firm's own."""

    url: URL
    source: str
    #: For the driver's `connect`, as they are.
    arguments: Mapping[str, object] = field(default_factory=dict)

    @property
    def pooled(self) -> bool:
        """Whether the URL says that a transaction pooler such as PgBouncer is in between."""
        return "pgbouncer" in self.url.query

    def __repr__(self) -> str:
        return f"Location({shown(self.url)!r}, source={self.source!r})"


def locate(given: str | URL | os.PathLike[str] | None, source: str = "code") -> Location:
    """Check and normalise a URL, or the environment's. Nothing is opened, imported or created."""
    if given is None:
        source, given = _from_environment()
    try:
        url = _read(given)
        return Location(_NORMALISE[url.get_backend_name()](url), source)
    except ConfigurationError as error:
        error.args = (f"Cannot use the database URL from {source}: {error}",)
        raise


def _from_environment() -> tuple[str, str]:
    for variable in ("FIRM_DATABASE_URL", "DATABASE_URL"):
        # `docker --env-file` keeps the quotes of NAME="".
        if os.environ.get(variable, "").strip() not in ("", '""', "''"):
            return variable, os.environ[variable]
    return "default", "sqlite:///firm.db"


def _read(given: object) -> URL:
    if isinstance(given, str):
        return parse(given)
    if isinstance(given, URL):
        return repair(given)
    if isinstance(given, os.PathLike):
        return URL.create("sqlite+pysqlite", database=os.fsdecode(given))
    raise ConfigurationError(f"expected a string, a URL or a path, not {type(given).__name__}.")
