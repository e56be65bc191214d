"""A temporary file in place of SQLite's memory, which our own connections could not share."""

import atexit
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any


def keep_in_files(connection: Any) -> None:
    given, is_in_memory = connection.settings_dict, connection.creation.is_in_memory_db
    if is_in_memory(given["NAME"]):
        given["NAME"] = _new_name()
    if is_in_memory(given["TEST"]["NAME"] or ":memory:"):
        given["TEST"]["NAME"] = _new_name()


def _new_name() -> str:
    stem = Path(tempfile.gettempdir(), f"firm-{secrets.token_hex(8)}")
    atexit.register(_remove, stem, os.getpid())
    return f"{stem}.sqlite3"


def _remove(stem: Path, owner: int) -> None:
    if os.getpid() == owner:
        for file in stem.parent.glob(f"{stem.name}*"):  # with its journal, and a test run's clones
            file.unlink(missing_ok=True)
