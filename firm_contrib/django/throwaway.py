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


def back_to_clone(connection: Any) -> bool:
    """A process of `test --parallel` copies its clone into memory. Returns whether it had."""
    given = connection.settings_dict
    if connection.vendor != "sqlite" or not connection.is_in_memory_db():
        return False
    worker = given["NAME"].partition("?")[0].rpartition("_")[2]
    given["NAME"] = given["TEST"]["NAME"]
    given["NAME"] = connection.creation.get_test_db_clone_settings(worker)["NAME"]
    connection.close()
    connection.connect()
    return True


def _new_name() -> str:
    stem = Path(tempfile.gettempdir(), f"firm-{secrets.token_hex(8)}")
    atexit.register(_remove, stem, os.getpid())
    return f"{stem}.sqlite3"


def _remove(stem: Path, owner: int) -> None:
    if os.getpid() == owner:
        for file in stem.parent.glob(f"{stem.name}*"):  # with its journal, and a test run's clones
            file.unlink(missing_ok=True)
