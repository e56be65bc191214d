"""Answers /live and /ready over HTTP, for an orchestrator. They tell nothing else."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Protocol

from firm_core.errors import ConfigurationError


class Probed(Protocol):
    @property
    def is_live(self) -> bool: ...
    @property
    def is_ready(self) -> bool: ...


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    probed: Probed

    def __init__(self, address: tuple[str, int]) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        """A prober that has hung up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5

    def do_GET(self) -> None:
        probe = self.path.partition("?")[0].strip("/")
        if probe in ("live", "ready"):
            self.send_response(200 if getattr(self.server.probed, f"is_{probe}") else 503)
        else:
            self.send_response(404)
        self.send_header("content-length", "0")
        self.end_headers()

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def answering(address: tuple[str, int], probed: Probed) -> Iterator[None]:
    try:
        server = _Server(address)
    except OSError as error:
        where = f"{address[0]}:{address[1]}"
        raise ConfigurationError(
            f"The probes cannot listen on {where}: {error.strerror}."
        ) from None
    with server:
        server.probed = probed
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
