"""Listens to every flush, and records the tracked changes on the connection that made them."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapper, Session, SessionTransaction

from firm_audit.model.draft import Details, Draft, draft
from firm_audit.model.ref import Ref, id_of_row
from firm_audit.orm import authors, registry
from firm_audit.orm.fields import Key, Values
from firm_audit.orm.registry import Tracked
from firm_audit.recorder import Recorder, chunked
from firm_core.errors import UnstorableValue

_CHANGES = "firm_audit_changes"


@dataclass(slots=True)
class _Change:
    verb: str
    connection: sa.Connection
    tracked: Tracked
    before: Values | None = None
    #: Whether the flush writes the row. It also visits those whose collections alone have changed.
    is_written: bool = True


def track(model: type, recorder: Recorder, **lists: Iterable[str]) -> None:
    registry.add(model, recorder, lists)
    recorder.scopes.on_leaving = authors.stamp
    _listen()


@functools.cache
def _listen() -> None:
    for function in (_after_insert, _before_update, _after_update, _before_delete):
        sa.event.listen(Mapper, function.__name__[1:], function, raw=True)
    for listener in (_after_flush, _after_transaction_create, _after_transaction_end):
        sa.event.listen(Session, listener.__name__[1:], listener)


def _changes(session: Session) -> dict[Any, _Change]:
    changes: dict[Any, _Change] = session.info.setdefault(_CHANGES, {})
    return changes


def _is_modified(state: Any) -> bool:
    return bool(state.session.is_modified(state.obj(), include_collections=False))


def _after_insert(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    if tracked := registry.find(mapper):
        _changes(state.session)[state] = _Change("created", connection, tracked)


def _before_update(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    if tracked := registry.find(mapper):
        # The lock is the one that the UPDATE would take, and keeps `before` true until then.
        written = _is_modified(state)
        if (before := tracked.fields.read(connection, state.identity, locking=written)) is not None:
            _changes(state.session)[state] = _Change(
                "updated", connection, tracked, before, written
            )


def _after_update(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    """A later listener of `before_update` may have changed the object."""
    if registry.find(mapper) and (change := _changes(state.session).get(state)):
        change.is_written = change.is_written or _is_modified(state)


def _before_delete(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    if tracked := registry.find(mapper):
        before = tracked.fields.read(connection, state.identity, locking=True)
        if before is not None:
            _changes(state.session)[state] = _Change("deleted", connection, tracked, before)


def _after_flush(session: Session, flush: object) -> None:
    found: dict[Any, _Change] = session.info.pop(_CHANGES, {})
    changes = {state: change for state, change in found.items() if change.is_written}
    rows = _rows_after(changes)
    drafts: dict[tuple[Recorder, sa.Connection], list[Draft]] = defaultdict(list)
    for state, change in changes.items():
        if made := _draft(session, state, change, rows.get(state)):
            drafts[change.tracked.recorder, change.connection].append(made)
    for (recorder, connection), some in drafts.items():
        recorder.write(functools.partial(chunked, some), connection)


def _rows_after(changes: Mapping[Any, _Change]) -> dict[Any, Values | None]:
    groups: dict[tuple[Tracked, sa.Connection], dict[Any, Key]] = defaultdict(dict)
    for state, change in changes.items():
        if change.verb != "deleted":
            groups[change.tracked, change.connection][state] = change.tracked.fields.key_of(state)
    rows = {}
    for ((_, fields), connection), keys in groups.items():
        found = fields.read_many(connection, keys.values())
        for state, key in keys.items():
            rows[state] = found[key] if key in found else fields.read(connection, key)
    return rows


def _draft(session: Session, state: Any, change: _Change, after: Values | None) -> Draft | None:
    (recorder, fields), before = change.tracked, change.before
    names = list(after or before or ())
    if before is not None and after is not None:
        names = [name for name in names if before[name] != after[name]]
    if change.verb == "updated" and not names:
        return None
    kind = fields.mapper.class_.__name__
    key = state.identity if change.verb == "deleted" else fields.key_of(state)
    details: Details = {
        "subject": Ref(kind, id_of_row(fields.mapper, key)),
        "data": {"before": fields.shown(before, names), "after": fields.shown(after, names)},
    }
    scope = authors.scope_of(session, state, recorder.scopes)
    try:
        return draft(recorder.keyring, scope, f"{fields.noun}.{change.verb}", details)
    except UnstorableValue as error:
        error.add_note(f"It is a change to {kind}. To leave a field out, give track an exclude=.")
        raise


def _after_transaction_create(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        authors.began(session)


def _after_transaction_end(session: Session, transaction: SessionTransaction) -> None:
    """A flush has a transaction of its own, which also ends if it fails."""
    session.info.pop(_CHANGES, None)
    authors.forget(session, ended=transaction.parent is None)
