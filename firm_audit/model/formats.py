"""Events as JSON Lines or CSV."""

import csv
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, TextIO

import msgspec

from firm_audit.model.event import Row
from firm_core.quantities import from_moment
from firm_core.text import unescaped

Format = Literal["jsonl", "csv"]

_TEXTS = Row._fields[Row._fields.index("action") : Row._fields.index("data")]
_HEADER = ("id", "uid", "position", "created_at", *_TEXTS, "data", "context", "erased")
#: With the full-width forms, which some spreadsheets take for these. An apostrophe gets a second
#: one, so that a reader can always take the first away.
_FORMULA = re.compile(r"['\t\r\n]|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_to_json = msgspec.json.Encoder().encode


def as_json(row: Row) -> str:
    """One line of ASCII. Values that JSON lacks keep their stored form."""
    line = _to_json(
        {
            "id": row.id,
            "uid": row.uid,
            "position": row.position,
            "created_at": _time(row),
            "action": unescaped(row.action),
            "actor": _party(row.actor_type, row.actor_id, row.actor_name),
            "subject": _party(row.subject_type, row.subject_id, row.subject_name),
            "correlation_id": row.correlation_id and unescaped(row.correlation_id),
            "data": row.data and msgspec.Raw(row.data),
            "context": msgspec.Raw(row.context or "{}"),
            "erased": row.erased_by is not None,
        }
    ).decode()
    if line.isascii() and line.isprintable():
        return line
    row.opened()  # says so if the stored JSON is broken
    return json.dumps(json.loads(line), separators=(",", ":"))


def _party(kind: str | None, key: str | None, name: str | None) -> dict[str, Any] | None:
    if kind is None:
        return None
    key = unescaped(key) if key else None
    return {"type": unescaped(kind), "id": key, "name": name and unescaped(name)}


def _time(row: Row) -> str:
    return from_moment(row.created_at).isoformat(timespec="microseconds")


def _write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    for row in rows:
        file.write(as_json(row) + "\n")


def _write_csv(rows: Iterable[Row], file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(_HEADER)
    for row in rows:
        texts = [*(unescaped(getattr(row, name) or "") for name in _TEXTS), row.data, row.context]
        cells = [f"'{text}" if text and _FORMULA.match(text) else text for text in texts]
        erased = "false" if row.erased_by is None else "true"
        writer.writerow([row.id, row.uid, row.position, _time(row), *cells, erased])


WRITERS: dict[str, Callable[[Iterable[Row], TextIO], None]] = {
    "jsonl": _write_jsonl,
    "csv": _write_csv,
}
