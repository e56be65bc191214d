"""An HTTP server on loopback that keeps what it is sent, and answers as the test says."""

import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.harness.daemon import HOST


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    #: The client's port, which tells its connections apart.
    port: int
    at: float


class Reply(NamedTuple):
    status: int = 200
    headers: tuple = ()
    body: bytes = b""
    reason: str | None = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one(self):
        length = int(self.headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:  # the client has been killed
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(
            self.command, self.path, headers, body, self.client_address[1], time.monotonic()
        )
        self.server.requests.append(request)
        reply = self.server.answer(request)
        if callable(reply):  # it writes to the socket itself, or not at all
            self.close_connection = True
            reply(self.wfile)
            return
        self.send_response(reply.status, reply.reason)
        for name, value in (*reply.headers, ("content-length", len(reply.body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_one

    def log_message(self, *arguments): ...


class Receiver(ThreadingHTTPServer):
    """It gives the `replies` in turn, and then 200."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__((HOST, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://{HOST}:{self.server_port}"
        self.requests = []
        self.replies = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, request):
        return self.replies.pop(0) if self.replies else Reply()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()
