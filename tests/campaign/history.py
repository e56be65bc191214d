"""What each process did and saw, in one file that outlasts killed processes and the database."""

import json
import os
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace


class History:
    def __init__(self, directory, who):
        self._path = Path(directory) / "history"
        self._who = who
        self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(self, what, **details):
        """One short write in append mode is atomic, and all processes share the monotonic clock."""
        entry = {"what": what, "who": self._who, "pid": os.getpid(), "at": time.monotonic()}
        os.write(self._file, f"{json.dumps(entry | details)}\n".encode())

    def read(self, only=""):
        """The entries of each kind, oldest first."""
        found = defaultdict(list)
        for line in self._path.read_text().split("\n")[:-1]:
            if line.startswith(f'{{"what": "{only}'):
                entry = SimpleNamespace(**json.loads(line[line.rfind('{"what"') :]))
                found[entry.what].append(entry)
        return found
