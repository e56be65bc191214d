"""Giving a child process a wrong clock."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

# Under libfaketime 0.9.10, Python's timed lock waits hang if the monotonic clock is shifted, and
# time.sleep raises EINVAL if it is not. The second is the one that can be mended from outside.
_SITECUSTOMIZE = """\
import select, time

def sleep(seconds):
    select.select([], [], [], seconds)

time.sleep = sleep
"""


def shifted_clock(
    faketime: Path, directory: Path, seconds: float, env: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """A copy of `env` that puts a process's clock ahead by `seconds`, or behind if negative.

    The faketime command would stand between a test and its child and take the signals meant for
    the child, so it is only asked which library to preload.
    """
    listing = subprocess.check_output([faketime, "-m", "-f", "+0", "env"], text=True)
    loader = ("LD_PRELOAD=", "DYLD_")
    startup = directory / "sitecustomize.py"
    if not startup.exists():  # An earlier child may be reading it.
        startup.write_text(_SITECUSTOMIZE)
    return {
        **env,
        **dict(line.split("=", 1) for line in listing.splitlines() if line.startswith(loader)),
        "FAKETIME": f"{seconds:+f}",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(directory), env.get("PYTHONPATH")])),
    }
