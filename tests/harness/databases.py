"""Creating and dropping test databases on a running server."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import URL, Connection, NullPool, create_engine, make_url, text
from sqlalchemy.exc import OperationalError

DRIVERS = {"postgresql": "postgresql+psycopg", "mariadb": "mysql+pymysql", "mysql": "mysql+pymysql"}
USER = "firm"
PASSWORD = "throwaway-password"


def as_text(url: URL) -> str:
    return url.render_as_string(hide_password=False)


class Databases:
    """Hands out URLs like `url`. The work is done through `admin_url`, if there is one."""

    def __init__(self, kind: str, url: str | URL, admin_url: URL | None = None) -> None:
        self._kind = kind
        self._url = make_url(url).set(drivername=DRIVERS[kind])
        self._admin = create_engine(
            admin_url or self._url, poolclass=NullPool, isolation_level="AUTOCOMMIT"
        )
        self._owner = f" OWNER {self._url.username}" if admin_url else ""

    @contextmanager
    def admin(self) -> Iterator[Connection]:
        with self._admin.connect() as conn:
            yield conn

    def create_database(self) -> str:
        name = f"firm_test_{secrets.token_hex(6)}"
        owner = self._owner if self._kind == "postgresql" else ""
        with self.admin() as conn:
            conn.execute(text(f"CREATE DATABASE {name}{owner}"))
        return as_text(self._url.set(database=name))

    def drop_database(self, url: str) -> None:
        """Drop a database from `create_database`, ending the connections that it still has."""
        name = make_url(url).database or ""
        if not name.startswith("firm_test_"):
            raise ValueError(f"{name!r} did not come from create_database(), so it stays.")
        with self.admin() as conn:
            if self._kind == "postgresql":
                conn.execute(text(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)"))
                return
            lingering = text("SELECT id FROM information_schema.processlist WHERE db = :name")
            for connection_id in conn.scalars(lingering, {"name": name}).all():
                with suppress(OperationalError):  # It may have ended by itself since.
                    conn.execute(text(f"KILL {connection_id}"))
            # The default wait is a day or a year.
            conn.execute(text("SET SESSION lock_wait_timeout = 30"))
            conn.execute(text(f"DROP DATABASE IF EXISTS {name}"))
