"""How to run PostgreSQL."""

import signal
from pathlib import Path

from sqlalchemy import URL, text

from tests.harness import programs
from tests.harness.daemon import HOST, Command
from tests.harness.databases import DRIVERS, PASSWORD, USER, Databases
from tests.harness.waiting import wait_until


class PostgreSQL:
    refuses_root = True
    # SIGKILL would orphan the backends. SIGQUIT ends them at once, with no checkpoint.
    crash_signal = signal.SIGQUIT
    accounts = (
        f"CREATE ROLE {USER} LOGIN CREATEDB PASSWORD '{PASSWORD}'",
        "ALTER ROLE postgres SET default_transaction_read_only = off",
    )
    exempt_new_connections = f"ALTER ROLE {USER} SET default_transaction_read_only = off"

    def __init__(self) -> None:
        self.program = programs.postgres()

    def initialise(self, directory: Path) -> Command:
        return [
            self.program.with_name("initdb"),
            f"--pgdata={directory}/data",
            "--username=postgres",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]

    def serve(self, directory: Path, port: int, *, read_only: bool) -> Command:
        # `read_only` needs no flag: ALTER SYSTEM outlasts a restart.
        return [
            self.program,
            f"-D{directory}/data",
            f"--listen_addresses={HOST}",
            f"--port={port}",
            f"--unix_socket_directories={directory}",
            # A commit still reaches the kernel, so only a crash of the machine could lose it.
            "--fsync=off",
            "--full_page_writes=off",
            "--shared_buffers=32MB",
            "--max_connections=300",
        ]

    def admin_url(self, directory: Path, port: int) -> URL:
        query = {"host": str(directory), "port": str(port)}
        return URL.create(DRIVERS["postgresql"], "postgres", database="postgres", query=query)

    def set_read_only(self, databases: Databases, read_only: bool) -> None:
        value = "on" if read_only else "off"
        with databases.admin() as conn:
            conn.execute(text(f"ALTER SYSTEM SET default_transaction_read_only = {value}"))
            loaded = conn.scalar(text("SELECT pg_conf_load_time()"))
            conn.execute(text("SELECT pg_reload_conf()"))
            wait_until(lambda: conn.scalar(text("SELECT pg_conf_load_time()")) > loaded)
        # The server accepts a connection only after it has told all the existing ones to reload.
        with databases.admin():
            pass
