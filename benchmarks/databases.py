"""Throwaway databases on the servers that the environment names."""

import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine, make_url

from benchmarks.ledger import RunFailed


@dataclass(frozen=True)
class Server:
    title: str
    variable: str
    default_url: str
    scheme: str
    driver: str
    drop: str
    version_query: str
    analyze_statement: str | None = None

    @property
    def url(self) -> URL:
        url = make_url(os.environ.get(self.variable, self.default_url))
        return url.set(drivername=self.scheme)

    def version(self) -> str:
        return self._execute(self.url, self.version_query)[0]

    @contextmanager
    def fresh(self, directory: Path) -> Iterator[str]:
        name = f"firm_bench_{secrets.token_hex(4)}"
        self._execute(self.url, f"CREATE DATABASE {name}")
        try:
            yield self.url.set(database=name).render_as_string(hide_password=False)
        finally:
            self._execute(self.url, self.drop.format(name))

    def analyze(self, url: str, *, vacuum: bool = False) -> None:
        if self.analyze_statement:
            self._execute(make_url(url), "VACUUM " * vacuum + self.analyze_statement)

    def _execute(self, url: URL, statement: str) -> list[str]:
        url = url.set(drivername=f"{self.scheme}+{self.driver}")
        engine = create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
        with engine.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return list(result.scalars()) if result.returns_rows else []


@dataclass(frozen=True)
class Distant(Server):
    """The same server, behind a relay that adds 2 ms to each round trip."""

    @contextmanager
    def fresh(self, directory: Path) -> Iterator[str]:
        command = [
            sys.executable,
            "-m",
            "benchmarks.relay",
            self.url.host,
            f"{self.url.port or 5432}",
        ]
        with (
            super().fresh(directory) as url,
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay,
        ):
            try:
                near = make_url(url).set(host="127.0.0.1", port=int(relay.stdout.readline()))
                yield near.render_as_string(hide_password=False)
            finally:
                relay.terminate()


@dataclass(frozen=True)
class File:
    title: str

    def version(self) -> str:
        return sqlite3.sqlite_version

    @contextmanager
    def fresh(self, directory: Path) -> Iterator[str]:
        yield f"sqlite:///{directory / 'firm_bench.db'}"

    def analyze(self, url: str, *, vacuum: bool = False) -> None:
        """SQLite gathers no statistics unless the application asks, so neither do we."""


@dataclass(frozen=True)
class Redis:
    title: str

    def version(self) -> str:
        banner = subprocess.check_output(["redis-server", "--version"], text=True)
        return banner.partition("v=")[2].split()[0]

    @contextmanager
    def fresh(self, directory: Path) -> Iterator[str]:
        """A server of the run's own."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        if not shutil.which(command[0]):
            raise RunFailed("redis-server is not installed.")
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
            try:
                if not any("Ready to accept" in line for line in server.stdout):
                    raise RunFailed("redis-server did not start.")
                yield f"redis://127.0.0.1:{port}"
            finally:
                server.terminate()


Database = Server | File | Redis

POSTGRESQL = Server(
    title="PostgreSQL",
    variable="BENCH_POSTGRESQL_URL",
    default_url="postgresql://127.0.0.1/postgres",
    scheme="postgresql",
    driver="psycopg",
    drop="DROP DATABASE {} WITH (FORCE)",
    version_query="SHOW server_version",
    # Autovacuum would do this at some moment of its own, and PgQueuer gains a tenth by it.
    analyze_statement="ANALYZE",
)
DISTANT = Distant(**vars(POSTGRESQL) | {"title": "PostgreSQL, 2 ms away"})
SQLITE = File(title="SQLite")
REDIS = Redis(title="Redis")
MYSQL = Server(
    title="MySQL/MariaDB",
    variable="BENCH_MYSQL_URL",
    default_url="mysql://root@127.0.0.1/",
    scheme="mysql",
    driver="pymysql",
    drop="DROP DATABASE {}",
    version_query="SELECT version()",
)
DATABASES: dict[str, Database] = {"postgresql": POSTGRESQL, "sqlite": SQLITE, "mysql": MYSQL}
