"""A throwaway PgBouncer in transaction mode."""

import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from tests.harness.daemon import HOST, Daemon
from tests.harness.databases import as_text

# Round robin moves a client between server connections, which exposes reliance on their state.
_CONFIGURATION = """\
[databases]
* = host={server_host} port={server_port}

[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
max_client_conn = 300
"""


@contextmanager
def pooled(program: Path, url: str) -> Iterator[str]:
    """The URL of the same database through PgBouncer."""
    server = make_url(url)
    daemon = Daemon("pgbouncer", refuses_root=True)
    try:
        (daemon.directory / "pgbouncer.ini").write_text(
            _CONFIGURATION.format(
                server_host=server.host or HOST,
                server_port=server.port or 5432,
                host=HOST,
                port=daemon.port,
            )
        )
        # A server that trusts us ignores the password, but PgBouncer wants one.
        password = server.password or "unused"
        quoted = password.replace('"', '""')
        (daemon.directory / "users.txt").write_text(f'"{server.username}" "{quoted}"\n')
        daemon.start([program, "pgbouncer.ini"], ready=lambda: _listening(daemon.port))
        through = server.set(host=HOST, port=daemon.port, password=password)
        yield as_text(through.difference_update_query(["sslmode"]))
    finally:
        daemon.close(signal.SIGKILL)


def _listening(port: int) -> bool:
    with socket.socket() as trial:
        return trial.connect_ex((HOST, port)) == 0
