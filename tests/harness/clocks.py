"""Giving a child process a wrong clock."""

import subprocess
from pathlib import Path


def shifted_clock(faketime: Path, seconds: float) -> dict[str, str]:
    """Environment variables that put a process's clock ahead by `seconds`, or behind if negative.

    The faketime command would stand between a test and its child and take the signals meant for
    the child, so it is only asked which library to preload.
    """
    listing = subprocess.check_output([faketime, "-m", "-f", "+0", "env"], text=True)
    loader = ("LD_PRELOAD=", "DYLD_")
    variables = dict(line.split("=", 1) for line in listing.splitlines() if line.startswith(loader))
    return {**variables, "FAKETIME": f"{seconds:+f}", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
