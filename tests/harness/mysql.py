"""How to run MySQL and MariaDB.

Character sets and SQL modes stay as compiled in (latin1 on older MariaDB), so that code which leans
on a friendly configuration fails here.
"""

import os
import signal
from pathlib import Path

from sqlalchemy import URL, text

from tests.harness import programs
from tests.harness.daemon import HOST, Command
from tests.harness.databases import DRIVERS, PASSWORD, USER, Databases

_INNODB = (
    "--innodb-buffer-pool-size=32M",
    "--innodb-doublewrite=0",
    # A commit still reaches the kernel, so only a crash of the machine could lose it.
    "--innodb-flush-log-at-trx-commit=2",
    "--loose-innodb-flush-method=nosync",
    # Many servers at once would use up the kernel's allowance of asynchronous I/O.
    "--loose-innodb-use-native-aio=0",
)


class MySQL:
    refuses_root = False
    crash_signal = signal.SIGKILL
    accounts = (
        # root has no password, so it may only come through the socket in our private directory.
        "DROP USER IF EXISTS root@'127.0.0.1', root@'::1'",
        f"CREATE USER {USER}@'{HOST}' IDENTIFIED BY '{PASSWORD}'",
        f"GRANT ALL ON `firm%`.* TO {USER}@'{HOST}'",
        f"GRANT PROCESS ON *.* TO {USER}@'{HOST}'",
    )
    # A connection keeps the global privileges that it started with.
    exempt_new_connections = f"GRANT SUPER ON *.* TO {USER}@'{HOST}'"
    own_options: tuple[str, ...] = (
        "--innodb-redo-log-capacity=32M",
        "--auto-generate-certs=OFF",
        "--loose-mysqlx=OFF",
    )

    def __init__(self) -> None:
        self.program = programs.mysqld()

    def initialise(self, directory: Path) -> Command:
        return [self.program, *self._options(directory), "--initialize-insecure"]

    def serve(self, directory: Path, port: int, *, read_only: bool) -> Command:
        return [
            self.program,
            *self._options(directory),
            f"--bind-address={HOST}",
            f"--port={port}",
            f"--socket={directory}/socket",
            f"--pid-file={directory}/pid",
            f"--read-only={'ON' if read_only else 'OFF'}",
            "--max-connections=300",
        ]

    def admin_url(self, directory: Path, port: int) -> URL:
        query = {"unix_socket": f"{directory}/socket", "ssl_disabled": "true"}
        return URL.create(DRIVERS["mysql"], "root", query=query)

    def set_read_only(self, databases: Databases, read_only: bool) -> None:
        with databases.admin() as conn:
            conn.execute(text(f"SET GLOBAL read_only = {'ON' if read_only else 'OFF'}"))

    def _options(self, directory: Path) -> list[str]:
        return [
            "--no-defaults",  # Only works in first place.
            *(["--user=root"] if os.geteuid() == 0 else []),
            f"--datadir={directory}/data",
            # A starting server deletes the temporary tables that it finds, whoever made them.
            f"--tmpdir={directory}",
            "--skip-name-resolve",
            "--skip-log-bin",
            "--performance-schema=OFF",
            *_INNODB,
            *self.own_options,
        ]


class MariaDB(MySQL):
    exempt_new_connections = f"GRANT SUPER, READ_ONLY ADMIN ON *.* TO {USER}@'{HOST}'"
    own_options = (
        "--innodb-log-file-size=32M",
        "--aria-pagecache-buffer-size=4M",
        "--key-buffer-size=1M",
        "--debug-no-sync",
    )

    def __init__(self) -> None:
        self.program = programs.mariadbd()

    def initialise(self, directory: Path) -> Command:
        return [
            programs.require("mariadb-install-db", package="mariadb-server"),
            # Given a user, the script also changes the owner of files in the system's installation.
            *(option for option in self._options(directory) if option != "--user=root"),
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
