"""A Django connection to a test's database."""

from contextlib import contextmanager

import django
import pytest
from django.conf import settings
from django.db import connections
from django.utils.connection import ConnectionProxy
from sqlalchemy import make_url

ALIAS = "firm_test"


def database_setting(url):
    url = make_url(url)
    backend = url.get_backend_name()
    if backend == "mysql":
        pytest.importorskip("MySQLdb", reason="mysqlclient is not installed")
    return {
        "ENGINE": f"django.db.backends.{backend.replace('sqlite', 'sqlite3')}",
        "NAME": url.database,
        "USER": url.username or "",
        "PASSWORD": url.password or "",
        "HOST": url.host or "",
        "PORT": url.port or "",
    }


@contextmanager
def django_connection(url):
    """Like `django.db.connection`: it stands for the connection of whichever thread uses it."""
    if not settings.configured:
        settings.configure(USE_TZ=True)
        django.setup()
    database = database_setting(url)
    connections.settings[ALIAS] = connections.configure_settings({"default": database})["default"]
    connection = ConnectionProxy(connections, ALIAS)
    yield connection
    connection.close()
    del connections[ALIAS]
    del connections.settings[ALIAS]
