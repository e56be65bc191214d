"""Streams events into a file."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO, cast

from firm_audit.model.event import Row
from firm_audit.model.formats import WRITERS, Format
from firm_audit.model.query import Query
from firm_audit.reader import PAGE, Progress, Reader
from firm_audit.store import read
from firm_core import keys
from firm_core.text import refuse_unknown

#: /dev/stdout may lead to a file that the shell has opened to add to.
_STREAMS = ("/dev", "/dev/fd", "/proc/self/fd")


def export(
    reader: Reader,
    query: Query,
    file: TextIO | str | os.PathLike[str],
    format: Format | None,
    progress: Progress | None,
) -> int:
    is_path = isinstance(file, str | os.PathLike)
    format = format or ("csv" if is_path and str(file).lower().endswith(".csv") else "jsonl")
    refuse_unknown("format", [format], WRITERS)
    # So that it ends, however fast events come.
    query = replace(query, until=min(query.until, reader.run(lambda tx: tx.now()) + 1))
    total = reader.run(partial(read.count, query=query)) if progress else 0
    done = 0

    def counted() -> Iterator[Row]:
        nonlocal done
        for done, row in enumerate(reader.oldest_first(query), start=1):
            yield row
            if progress and done % PAGE == 0:
                progress(done, max(done, total))

    with (
        _replacing(Path(file)) if isinstance(file, str | os.PathLike) else nullcontext(file) as out
    ):
        WRITERS[format](counted(), out)
    return done


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """An export that fails leaves the file as it was, and never one that only looks whole."""
    options: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    if str(path.parent) in _STREAMS or (path.exists() and not path.is_file()):
        with open(path, "a", **options) as file:
            yield cast("TextIO", file)
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{keys.new_key()}")
    try:
        with open(draft, "w", **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield cast("TextIO", file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
