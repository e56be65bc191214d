"""Throwaway database servers on loopback."""

import fcntl
import hashlib
import shutil
import signal
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, text
from sqlalchemy.exc import OperationalError

from tests.harness import programs
from tests.harness.daemon import HOST, Daemon
from tests.harness.databases import DRIVERS, PASSWORD, USER, Databases
from tests.harness.mysql import MariaDB, MySQL
from tests.harness.postgresql import PostgreSQL

RECIPES = {"postgresql": PostgreSQL, "mariadb": MariaDB, "mysql": MySQL}
TEMPLATES = Path(__file__).parents[2] / ".servers_cache"


class Server:
    """A private server: `with Server("mysql", options=["--max-connections=20"]) as server`.

    Every kind takes options as `--name=value`. They come last, so they win, and a change to
    `options` applies from the next start. Raises MissingProgram if the kind is not installed.
    """

    def __init__(self, kind: str, *, options: Sequence[str] = ()) -> None:
        self.kind = kind
        self.options = list(options)
        self._recipe = RECIPES[kind]()
        self._daemon = Daemon(kind, refuses_root=self._recipe.refuses_root)
        self._read_only = False
        self.port = self._daemon.port
        # Files that options name belong here, where the server's account can read them.
        self.directory = self._daemon.directory
        self._data = self.directory / "data"
        self._databases = Databases(
            kind,
            URL.create(DRIVERS[kind], USER, PASSWORD, HOST, self.port),
            self._recipe.admin_url(self.directory, self.port),
        )

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def start(self) -> None:
        """Return once the server answers, on the same port and data as before."""
        if not self._data.exists():
            self._copy_template()
        if not self._daemon.running:
            self._serve(self.options)

    def stop(self) -> None:
        """Crash the server. Connections are cut, and every commit survives."""
        self._daemon.stop(self._recipe.crash_signal)

    def close(self) -> None:
        """Stop the server and remove its data."""
        self._daemon.close(self._recipe.crash_signal)

    def set_read_only(self, read_only: bool) -> None:
        """Refuse writes on old and new connections, as a demoted primary does, until undone."""
        self._recipe.set_read_only(self._databases, read_only)
        self._read_only = read_only

    def fail_over(self) -> None:
        """Refuse writes on old connections for good, as if new ones now reached a new primary."""
        with self.admin() as conn:
            conn.execute(text(self._recipe.exempt_new_connections))
        self.set_read_only(True)

    def create_database(self) -> str:
        """The URL of a new, empty database, with an ordinary account."""
        return self._databases.create_database()

    def drop_database(self, url: str) -> None:
        self._databases.drop_database(url)

    def admin(self) -> AbstractContextManager[Connection]:
        """A superuser's connection, in autocommit."""
        return self._databases.admin()

    def _serve(self, options: Sequence[str]) -> None:
        command = self._recipe.serve(self.directory, self.port, read_only=self._read_only)
        self._daemon.start([*command, *options], ready=self._answers)

    def _answers(self) -> bool:
        try:
            with self.admin():
                return True
        except OperationalError:
            return False

    def _copy_template(self) -> None:
        """Initialising takes seconds, so its result is kept for all processes and later runs."""
        recipe = self._recipe
        inputs = (programs.version(recipe.program), recipe.initialise(Path()), recipe.accounts)
        digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
        template = TEMPLATES / f"{self.kind}-{digest}"
        TEMPLATES.mkdir(exist_ok=True)
        with template.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not template.exists():
                self._initialise()
                # Renamed into place, so that an interrupted copy is never taken for a template.
                partial = template.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                shutil.move(self._data, partial)
                partial.rename(template)
        shutil.copytree(template, self._data)

    def _initialise(self) -> None:
        self._daemon.run(self._recipe.initialise(self.directory))
        self._serve(options=())
        with self.admin() as conn:
            for statement in self._recipe.accounts:
                conn.execute(text(statement))
        self._daemon.stop(signal.SIGTERM)
