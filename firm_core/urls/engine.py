"""Build the engine for a location."""

from importlib import import_module
from typing import Any

from sqlalchemy import Engine, NullPool, create_engine

from firm_core.errors import ConfigurationError, MissingExtra
from firm_core.urls.location import Location
from firm_core.urls.mysql import TLS_FILES
from firm_core.urls.mysql_tls import refuse_plain_text, tls_arguments
from firm_core.urls.sqlite import check_file

_EXTRAS = {"psycopg": ("PostgreSQL", "postgres"), "pymysql": ("MySQL or MariaDB", "mysql")}
_PACKAGES = {"psycopg2": "psycopg2-binary", "mysqldb": "mysqlclient"}
# SQLAlchemy's own flag, and the one that mysqlclient sets by default: a transaction in one trip.
_FOUND_ROWS, _MULTI_STATEMENTS = 1 << 1, 1 << 16


def open_engine(location: Location) -> Engine:
    """Import the driver and return an engine without a pool. No connection is opened."""
    url = location.url
    backend, driver = url.get_backend_name(), url.get_driver_name()
    arguments: dict[str, Any] = {}
    if backend == "sqlite":
        check_file(str(url.database), location.source)
    else:
        _import_driver(driver, location.source)
    if backend == "mysql":
        arguments = tls_arguments(location)
    if driver == "pymysql":
        arguments["client_flag"] = _FOUND_ROWS | _MULTI_STATEMENTS
    if driver == "pymysql" and url.password:
        # PyMySQL would encode it as Latin-1, and fail with the password in the exception.
        arguments["password"] = str(url.password).encode(errors="surrogateescape")
    if driver == "psycopg" and location.pooled:
        arguments["prepare_threshold"] = None
    url = url.difference_update_query(("pgbouncer", "ssl_mode", *TLS_FILES))
    engine = create_engine(
        url, poolclass=NullPool, connect_args={**arguments, **location.arguments}
    )
    engine.url = location.url  # so that an engine made from this one's URL cannot lose its TLS
    refuse_plain_text(engine, location)
    return engine


def _import_driver(driver: str, source: str) -> None:
    try:
        import_module("MySQLdb" if driver == "mysqldb" else driver)
    except ImportError as error:
        if driver in _EXTRAS:
            raise MissingExtra(*_EXTRAS[driver]) from error
        raise ConfigurationError(
            f"The database URL from {source} names the driver {driver}, which cannot be imported. "
            f"Run `pip install {_PACKAGES[driver]}`, or remove +{driver} from the URL."
        ) from error
