"""Records the tracked changes of a flush, on the connection that made them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapper, Session

from firm_audit.model.changes import Values
from firm_audit.model.draft import Details, Said, checked
from firm_audit.model.ref import Ref, id_of_row, type_of
from firm_audit.orm import authors, registry
from firm_audit.orm.fields import Key
from firm_audit.orm.registry import Tracked
from firm_audit.recorder import Recorder
from firm_core.errors import UnstorableValue, WrongConnection

_CHANGES = "firm_audit_changes"


@dataclass(slots=True)
class _Change:
    verb: str
    connection: sa.Connection
    tracked: Tracked
    before: Values | None = None
    #: Whether the flush writes the row. It also visits those whose collections alone have changed.
    is_written: bool = True


def _changes(session: Session) -> dict[Any, _Change]:
    changes: dict[Any, _Change] = session.info.setdefault(_CHANGES, {})
    return changes


def _is_modified(state: Any) -> bool:
    return bool(state.session.is_modified(state.obj(), include_collections=False))


def after_insert(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    if tracked := registry.find(mapper):
        _changes(state.session)[state] = _Change("created", connection, tracked)


def before_update(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    if tracked := registry.find(mapper):
        # The lock is the one that the UPDATE would take, and keeps `before` true until then.
        written = _is_modified(state)
        if (before := tracked.fields.read(connection, state.identity, locking=written)) is not None:
            _changes(state.session)[state] = _Change(
                "updated", connection, tracked, before, written
            )


def after_update(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    """A later listener of `before_update` may have changed the object."""
    if registry.find(mapper) and (change := _changes(state.session).get(state)):
        change.is_written = change.is_written or _is_modified(state)


def before_delete(mapper: Mapper[Any], connection: sa.Connection, state: Any) -> None:
    if tracked := registry.find(mapper):
        before = tracked.fields.read(connection, state.identity, locking=True)
        if before is not None:
            _changes(state.session)[state] = _Change("deleted", connection, tracked, before)


def after_flush(session: Session, flush: object) -> None:
    found: dict[Any, _Change] = session.info.pop(_CHANGES, {})
    changes = {state: change for state, change in found.items() if change.is_written}
    rows = _rows_after(changes)
    events: dict[tuple[Recorder, sa.Connection], list[Said]] = defaultdict(list)
    for state, change in changes.items():
        if said := _event(session, state, change, rows.get(state)):
            events[change.tracked.recorder, change.connection].append(said)
    for (recorder, connection), some in events.items():
        try:
            recorder.write(some, connection)
        except WrongConnection:
            raise WrongConnection(
                f"The change {some[0][0]} is in another database than the audit log that "
                "tracks it, so the two cannot commit together. Give that database a log of its own."
            ) from None


def _rows_after(changes: Mapping[Any, _Change]) -> dict[Any, Values | None]:
    rows = {}
    created: dict[tuple[Tracked, sa.Connection], dict[Any, Key]] = defaultdict(dict)
    for state, change in changes.items():
        fields = change.tracked.fields
        if change.verb == "created":
            created[change.tracked, change.connection][state] = fields.key_of(state)
        elif change.verb == "updated":
            # If the UPDATE changed nothing, InnoDB would give a plain read an older version.
            rows[state] = fields.read(change.connection, fields.key_of(state), locking=True)
    for ((_, fields), connection), keys in created.items():
        found = fields.read_many(connection, keys.values())
        for state, key in keys.items():
            row = found.get(key) or fields.read(connection, key)
            rows[state] = row or fields.held_by(state, connection.dialect)
    return rows


def _event(session: Session, state: Any, change: _Change, after: Values | None) -> Said | None:
    recorder, fields = change.tracked
    scope = authors.scope_of(session, state, recorder.scopes, is_deleted=change.verb == "deleted")
    if (data := fields.data(change.before, after)) is None:
        return None
    kind = fields.mapper.class_.__name__
    key = state.identity if change.verb == "deleted" else fields.key_of(state)
    details: Details = {
        "subject": Ref(type_of(fields.mapper.class_), id_of_row(fields.mapper, key)),
        "data": data,
    }
    try:
        return checked(scope, f"{fields.noun}.{change.verb}", details)
    except UnstorableValue as error:
        error.add_note(f"It is a change to {kind}. To leave a field out, give track an exclude=.")
        raise


def forget(session: Session) -> None:
    session.info.pop(_CHANGES, None)
