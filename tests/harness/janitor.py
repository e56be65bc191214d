"""Outlives a test process to end its servers and remove their files.

Fixtures and atexit do not run after SIGKILL or a hard timeout, so this is a process of its own. It
leads the process group that the servers join, which spares it a list of their ids.

Usage: janitor.py PARENT_PID DIRECTORY
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress


def main(parent: int, directory: str) -> None:
    # A pipe's end of file would come late: tests fork, and their children would hold it open.
    while os.getppid() == parent:
        time.sleep(0.2)

    # A leader cannot leave its group, so a child does the rest from outside.
    group = os.getpid()
    if os.fork():
        return
    os.setsid()
    with suppress(ProcessLookupError, PermissionError):
        # SIGQUIT first, because it lets PostgreSQL free its shared memory.
        os.killpg(group, signal.SIGQUIT)
        for _ in range(20):
            time.sleep(0.05)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)
        time.sleep(0.2)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
