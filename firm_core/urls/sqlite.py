"""SQLite URLs: always a file, by its absolute path."""

import os
import re

from sqlalchemy import URL

from firm_core.errors import ConfigurationError
from firm_core.quantities import BOOLEANS
from firm_core.urls.options import choose, read_options


def normalise(url: URL) -> URL:
    if url.host or url.username:
        raise ConfigurationError(
            "SQLite has no host. Write sqlite:///relative/path.db with three slashes, or "
            "sqlite:////absolute/path.db with four."
        )
    options = read_options(
        url, known=("uri", "mode", "timeout"), aliases={}, dropped=("cache", "check_same_thread")
    )
    path = url.database or ""
    if choose("uri", options.pop("uri", "false"), BOOLEANS):
        path = re.sub(r"^file:(//(?=/))?", "", path)
    mode = options.pop("mode", "rwc")
    if path in ("", ":memory:", "file::memory:") or mode == "memory":
        raise ConfigurationError(
            "an in-memory SQLite database cannot be shared by threads and processes. "
            "Use a file; for tests, a temporary one."
        )
    if mode != "rwc":
        raise ConfigurationError("firm creates the file and writes to it. Remove the mode option.")
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", options.get("timeout", "0")):
        raise ConfigurationError("timeout must be a number of seconds.")
    # Absolute now, so that a later chdir or a child process cannot end up in another file.
    path = os.path.abspath(os.path.expanduser(path))
    # Connections pass between threads, whatever the application chose for its own.
    return url.set(database=path, query={**options, "check_same_thread": "false"})


def check_file(path: str, source: str) -> None:
    """SQLite's own error for both cases is "unable to open database file", with no path."""
    subject = f"Cannot open the SQLite database {path} (from {source})"
    if os.path.isdir(path):
        raise ConfigurationError(f"{subject}: it is a directory. Name a file in it.")
    if not os.path.isdir(directory := os.path.dirname(path)):
        raise ConfigurationError(
            f"{subject}: the directory {directory} does not exist. Create it, or correct the "
            "URL: an absolute path takes four slashes, as in sqlite:////data/app.db."
        )
