"""The drivers that an application may use, as parameters that run on their own databases only."""

import pytest
from sqlalchemy import make_url

_MYSQL = ("mariadb", "mysql")


def _driver(name, *kinds):
    return pytest.param(name, marks=pytest.mark.only(*kinds))


SYNC_DRIVERS = [
    _driver("pysqlite", "sqlite"),
    _driver("psycopg", "postgresql"),
    _driver("psycopg2", "postgresql"),
    _driver("pymysql", *_MYSQL),
    _driver("mysqldb", *_MYSQL),
]
ASYNC_DRIVERS = [
    _driver("aiosqlite", "sqlite"),
    _driver("psycopg", "postgresql"),
    _driver("asyncpg", "postgresql"),
    _driver("aiomysql", *_MYSQL),
]


def with_driver(url, driver):
    if driver == "mysqldb":
        pytest.importorskip("MySQLdb", reason="mysqlclient is not installed")
    url = make_url(url)
    return url.set(drivername=f"{url.get_backend_name()}+{driver}")
