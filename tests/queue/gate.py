"""Keeps jobs running for as long as a test needs, and counts how many run at once."""

import asyncio
import threading
from contextlib import contextmanager


class Gate:
    """It opens at the end of a `with`, so that a failed test leaves no job waiting."""

    def __init__(self):
        self.inside = self.most = 0
        self._lock = threading.Lock()
        self._open = threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.open()

    def open(self):
        self._open.set()

    def hold(self):
        with self._counted():
            assert self._open.wait(60)

    async def ahold(self):
        with self._counted():
            await asyncio.sleep(0)
            while not self._open.is_set():
                await asyncio.sleep(0.005)

    @contextmanager
    def _counted(self):
        with self._lock:
            self.inside += 1
            self.most = max(self.most, self.inside)
        yield
        with self._lock:
            self.inside -= 1
