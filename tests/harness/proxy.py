"""A TCP proxy that breaks database connections at a chosen moment."""

import re
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sqlalchemy import URL, make_url

from tests.harness.daemon import HOST
from tests.harness.databases import as_text

_DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306}
_WITHOUT_TLS = {
    "psycopg": {"sslmode": "disable"},
    "psycopg2": {"sslmode": "disable"},
    "asyncpg": {"ssl": "disable"},
    "pymysql": {"ssl_disabled": "true"},
    "mysqldb": {"ssl_mode": "DISABLED"},
}
_PREPARING = re.compile(rb"P.{4}((?:_pg3|firm)_\d+\0)([^\0]*)", re.DOTALL)
_PREPARED = re.compile(rb"(?:_pg3|firm)_\d+\0")


@dataclass(eq=False)
class _Link:
    client: socket.socket
    server: socket.socket
    losing_reply: bool = False
    prepared: dict[bytes, bytes] = field(default_factory=dict)

    def spell_out(self, packet: bytes) -> bytes:
        """Move the text of PostgreSQL's prepared statements to the packets that run them."""
        self.prepared.update(_PREPARING.findall(packet))
        running = _PREPARING.sub(b"", packet)
        return _PREPARED.sub(lambda name: self.prepared.get(name[0], name[0]), running)

    def cut(self) -> None:
        # Unlike close, shutdown wakes a blocked reader and reaches copies held by forked children.
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@dataclass
class _Trap:
    pattern: bytes
    after: bytes | None
    forward: bool
    primed: set[_Link] = field(default_factory=set)
    tails: dict[_Link, bytes] = field(default_factory=dict)

    def springs(self, link: _Link, packet: bytes) -> bool:
        # The last packet's tail is kept because a read may end in the middle of a pattern.
        data = self.tails.get(link, b"") + packet
        if self.after and link not in self.primed and self.after in data:
            self.primed.add(link)
            data = data.partition(self.after)[2]
        self.tails[link] = data[-max(len(self.pattern), len(self.after or b"")) :]
        return (not self.after or link in self.primed) and self.pattern in data


class Proxy:
    """Connect to `url` in place of the server. `fired` is set when an armed fault has happened.

    Patterns are plain bytes, so b"COMMIT" is also found in READ COMMITTED and AUTOCOMMIT: narrow it
    with `after`. A statement that has been prepared matches each time that it is run.
    """

    def __init__(self, url: str, host: str = HOST) -> None:
        target = make_url(url)
        port = target.port or _DEFAULT_PORTS[target.get_backend_name()]
        self._address = (target.host or HOST, port)
        if _offers_tls(target, self._address):
            target = target.difference_update_query([k for k in target.query if "ssl" in k])
            target = target.update_query_dict(_WITHOUT_TLS.get(target.get_driver_name(), {}))
        self._listener = socket.create_server((host, 0))
        self.port: int = self._listener.getsockname()[1]
        self.url = as_text(target.set(host=host, port=self.port))
        self.fired = threading.Event()
        self._lock = threading.Lock()
        self._links: set[_Link] = set()
        self._trap: _Trap | None = None
        self._closed = False
        self._thawed = threading.Event()
        self._thawed.set()
        self._acceptor = threading.Thread(target=self._accept, name="proxy", daemon=True)
        self._acceptor.start()

    def cut(self) -> None:
        """Close every live connection. New ones are still accepted."""
        with self._lock:
            for link in self._links:
                link.cut()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """During the block, connections are accepted and stay open, and no reply gets through."""
        self._thawed.clear()
        try:
            yield
        finally:
            self._thawed.set()

    def lose_reply_to(self, pattern: bytes, after: bytes | None = None) -> None:
        """Once: let the server act on the next packet with `pattern`, then close without its reply.

        With `after`, only a connection that has sent those bytes since this call counts.
        """
        self._arm(_Trap(pattern, after, forward=True))

    def cut_before(self, pattern: bytes, after: bytes | None = None) -> None:
        """Like `lose_reply_to`, but the server never gets the packet."""
        self._arm(_Trap(pattern, after, forward=False))

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        # Closing a listener does not wake accept() on every system, but a connection does.
        socket.create_connection(self._listener.getsockname()).close()
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def _arm(self, trap: _Trap) -> None:
        with self._lock:
            self.fired.clear()
            self._trap = trap

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            if self._closed:
                client.close()
                return
            try:
                link = _Link(client, socket.create_connection(self._address))
            except OSError:  # The server is down, which the client learns from the close.
                client.close()
                continue
            with self._lock:
                self._links.add(link)
            threading.Thread(target=self._relay, args=[link], name="proxy", daemon=True).start()

    def _relay(self, link: _Link) -> None:
        replies = threading.Thread(target=self._replies, args=[link], name="proxy", daemon=True)
        replies.start()
        self._requests(link)
        replies.join()
        with self._lock:
            self._links.remove(link)
        link.client.close()
        link.server.close()

    def _requests(self, link: _Link) -> None:
        with suppress(OSError):
            link.server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while packet := link.client.recv(65536):
                if trap := self._sprung(link, link.spell_out(packet)):
                    if not trap.forward:
                        self.fired.set()
                        break
                    link.losing_reply = True
                link.server.sendall(packet)
        link.cut()

    def _replies(self, link: _Link) -> None:
        with suppress(OSError):
            link.client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while packet := link.server.recv(65536):
                if link.losing_reply:
                    self.fired.set()
                    break
                self._thawed.wait()
                link.client.sendall(packet)
        link.cut()

    def _sprung(self, link: _Link, packet: bytes) -> _Trap | None:
        with self._lock:
            trap = self._trap
            if trap is None or not trap.springs(link, packet):
                return None
            self._trap = None
            return trap


def _offers_tls(url: URL, address: tuple[str, int]) -> bool:
    """Asked first because a URL without TLS options stays usable with any driver."""
    with socket.create_connection(address, timeout=10) as server:
        if url.get_backend_name() == "postgresql":
            server.sendall(struct.pack("!II", 8, 80877103))  # SSLRequest
            return server.recv(1) == b"S"
        # MySQL's greeting: header, protocol, version, NUL, 13 bytes, then the capability flags.
        after_version = server.recv(1024)[5:].partition(b"\0")[2]
        return bool(int.from_bytes(after_version[13:15], "little") & 0x800)
