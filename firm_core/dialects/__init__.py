"""The only place that knows one database from another."""

from firm_core.dialects.base import Dialect
from firm_core.dialects.mysql import MySQL
from firm_core.dialects.postgresql import PostgreSQL
from firm_core.dialects.sqlite import SQLite
from firm_core.errors import ConfigurationError

_MYSQL = MySQL()
_DIALECTS = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "mysql": _MYSQL, "mariadb": _MYSQL}


def dialect_named(name: str) -> Dialect:
    """The dialect for SQLAlchemy's, or Django's, name of a database."""
    if name not in _DIALECTS:
        raise ConfigurationError(f"firm works on SQLite, PostgreSQL and MySQL/MariaDB, not {name}")
    return _DIALECTS[name]
