"""The peers' own environment, which keeps their dependencies apart from ours."""

import functools
import os
import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("peers.txt")
ENVIRONMENT = Path(__file__).parent.parent / ".venv-peers"


@functools.cache
def peers_python() -> str:
    """Return an interpreter that has the peers, installing them on first use."""
    if chosen := os.environ.get("BENCH_PEERS_PYTHON"):
        return chosen
    python = ENVIRONMENT / "bin" / "python"
    installed = ENVIRONMENT / REQUIREMENTS.name
    wanted = REQUIREMENTS.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing the peers in {ENVIRONMENT.name}", file=sys.stderr)
        venv.create(ENVIRONMENT, clear=True, symlinks=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS]
        subprocess.run(install, stdout=sys.stderr, check=True)
        installed.write_text(wanted)
    return str(python)
