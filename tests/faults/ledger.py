"""What jobs did, kept in files: it outlasts a killed process and a stopped database."""

import os
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    key: str
    pid: int
    #: On the monotonic clock, which all processes share and faketime leaves alone.
    at: float


class Ledger:
    def __init__(self, directory):
        self._directory = Path(directory)
        self._path = self._directory / "ledger"

    def note(self, what, key=""):
        # One short write in append mode is atomic, so processes need no lock.
        with self._path.open("a") as file:
            file.write(f"{what}\t{key}\t{os.getpid()}\t{time.monotonic()}\n")

    def entries(self, what, key=None):
        lines = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        return [
            Entry(noted_key, int(pid), float(at))
            for noted, noted_key, pid, at in (line.split("\t") for line in lines)
            if noted == what and (key is None or noted_key == str(key))
        ]

    def starts(self, key=None):
        return self.entries("start", key)

    def runs(self):
        """How many times each key has started."""
        return Counter(entry.key for entry in self.starts())

    def open_gate(self, key):
        (self._directory / f"gate-{key}").touch()

    def is_open(self, key):
        return (self._directory / f"gate-{key}").exists()

    def wait_at_gate(self, key):
        while not self.is_open(key):
            time.sleep(0.02)


def once_each(keys):
    """What `Ledger.runs` gives when each of `keys` ran once, and nothing else ran."""
    return Counter(map(str, keys))
