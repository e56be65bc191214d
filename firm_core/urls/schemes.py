"""The schemes that people write, and the sync driver that serves each."""

from firm_core.errors import ConfigurationError

_BACKENDS = {
    **dict.fromkeys(("sqlite", "sqlite3"), "sqlite"),
    **dict.fromkeys(("postgresql", "postgres", "postgis", "pgsql"), "postgresql"),
    # SQLAlchemy's mariadb dialect refuses a MySQL server and ignores "mysql" type variants.
    **dict.fromkeys(("mysql", "mysql2", "trilogy", "mariadb"), "mysql"),
}
_SYNC_DRIVERS = {  # the default first
    "sqlite": ("pysqlite",),
    "postgresql": ("psycopg", "psycopg2"),
    "mysql": ("pymysql", "mysqldb"),
}
_ASYNC_DRIVERS = {
    "sqlite": ("aiosqlite",),
    "postgresql": ("asyncpg", "psycopg_async"),
    "mysql": ("aiomysql", "asyncmy"),
}


def drivername(scheme: str) -> str:
    name, _, driver = scheme.lower().partition("+")
    if name not in _BACKENDS:
        raise ConfigurationError(
            f"{name!r} is not a supported database. Use sqlite:///, postgresql:// or mysql://."
        )
    backend = _BACKENDS[name]
    drivers = _SYNC_DRIVERS[backend]
    if not driver or driver in _ASYNC_DRIVERS[backend]:
        driver = drivers[0]
    if driver not in drivers:
        raise ConfigurationError(
            f"the driver {driver!r} is not supported. Leave it out, or name {' or '.join(drivers)}."
        )
    return f"{backend}+{driver}"
