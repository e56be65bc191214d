"""A TCP relay on loopback that holds each packet for a millisecond, so a round trip takes two.

`python -m benchmarks.relay HOST PORT` prints its own port.
"""

import socket
import sys
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

ONE_WAY = 0.001


def _receive(source: socket.socket, packets: SimpleQueue[tuple[float, bytes]]) -> None:
    with suppress(OSError):
        while packet := source.recv(2**20):
            packets.put((time.monotonic() + ONE_WAY, packet))
    packets.put((0, b""))


def _send(target: socket.socket, packets: SimpleQueue[tuple[float, bytes]]) -> None:
    with suppress(OSError):
        for due, packet in iter(packets.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(packet)
        target.shutdown(socket.SHUT_RDWR)


def serve(address: tuple[str, int]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            ends = listener.accept()[0], socket.create_connection(address)
            for source, target in (ends, ends[::-1]):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                packets: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
                for work, end in ((_receive, source), (_send, target)):
                    threading.Thread(target=work, args=(end, packets), daemon=True).start()


if __name__ == "__main__":
    serve((sys.argv[1], int(sys.argv[2])))
