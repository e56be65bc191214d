"""The bytes that are hashed and signed for an event. docs/tamper-evidence.md states them.

An event has three parts that can be erased: actor, subject and details. Each is hashed with a salt
of its own. Erasing a part puts that hash in the place of its salt, so the event's content stays the
same, and without the salt no guess at the erased values can be checked.
"""

import os
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Any

import msgspec

from firm_audit.model.event import Row

PARTS = {
    "actor": ("actor_type", "actor_id", "actor_name"),
    "subject": ("subject_type", "subject_id", "subject_name"),
    "details": ("correlation_id", "data", "context"),
}
LEAF = sha256().digest_size

_SALT = 16
_HASH = 2 * LEAF
_UNERASED = len(PARTS) * (2 * _SALT + 1) - 1
_FROM, _TO = Row._fields.index("uid"), Row._fields.index("signature")

as_bytes = msgspec.json.Encoder().encode


def new_salts(events: int) -> list[str]:
    drawn = os.urandom(events * len(PARTS) * _SALT).hex(".", _SALT)
    return [drawn[start : start + _UNERASED] for start in range(0, len(drawn), _UNERASED + 1)]


def content(columns: Sequence[Any]) -> bytes:
    """What the writer signs, from the columns `uid` to `salts`."""
    uid, action, a_type, a_id, a_name, s_type, s_id, s_name, related, data, context, salts = columns
    try:
        first, second, third = salts.split(".")
    except AttributeError, ValueError:
        return b""
    actor = _part(first, a_type, a_id, a_name)
    subject = _part(second, s_type, s_id, s_name)
    details = _part(third, related, data, context)
    return as_bytes(("firm_audit event", uid, action, actor, subject, details))


def content_of(row: Row) -> bytes:
    return content(row[_FROM:_TO])


def leaf(row: Row, its_content: bytes) -> bytes:
    """What a seal holds of an event: its content, and all that the database has added to that."""
    added = as_bytes((row.id, row.position, row.created_at, row.signature))
    return sha256(its_content + added).digest()


def erased_parts(row: Row) -> set[str]:
    if len(row.salts) == _UNERASED:
        return set()
    slots = zip(PARTS, row.salts.split("."), strict=False)
    return {name for name, slot in slots if len(slot) == _HASH}


def without(row: Row, parts: Collection[str], erased_by: str) -> Row:
    """`row` with these parts erased. Its content is as it was."""
    slots = dict(zip(PARTS, row.salts.split("."), strict=False))
    emptied: dict[str, Any] = {}
    for name in parts:
        slots[name] = _part(slots.get(name, ""), *(getattr(row, one) for one in PARTS[name]))
        emptied |= dict.fromkeys(PARTS[name])
    return row._replace(**emptied, salts=".".join(slots.values()), erased_by=erased_by)


def _part(salt: str, first: object, second: object, third: object) -> str:
    if len(salt) == _HASH and first is second is third is None:
        return salt
    return sha256(as_bytes((salt, first, second, third))).hexdigest()
