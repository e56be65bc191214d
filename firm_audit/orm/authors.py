"""Remembers under which scope a change was made, since its flush may come after the scope's end.

In `with session.begin(), audit.context(actor=user):` it always does. An assignment or an `add` is
noted as it happens. A `delete` has no event, so it is noted when a block begins or ends. What the
flush changes of itself, such as an orphan, goes to the one actor who left work for it.
"""

import asyncio
import threading
import weakref
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from sqlalchemy.orm import Session

from firm_audit.model.draft import NO_SCOPE, Scope
from firm_audit.orm import registry
from firm_audit.scopes import Scopes

_CAUSES, _DELETES = "firm_audit_causes", "firm_audit_deletes"

_stamps: weakref.WeakKeyDictionary[Any, Scope] = weakref.WeakKeyDictionary()
#: A task inherits variables, and a pooled thread serves many requests. So a session counts as ours
#: only if it was used both in this context and in this very task or thread.
_used: ContextVar[tuple[int, weakref.WeakSet[Session]]] = ContextVar("firm_audit_sessions")


def uses(session: Session) -> None:
    if (sessions := _own_sessions()) is None:
        _used.set((_owner(), sessions := weakref.WeakSet()))
    sessions.add(session)


def changed(state: Any) -> None:
    session, tracked = state.session, registry.find(state.mapper)
    if tracked and not (session._flushing if session else state.transient):
        if (scope := tracked.recorder.scopes.current()) is NO_SCOPE:
            _stamps.setdefault(state, scope)
        else:
            _stamps[state] = scope


def leaving(scopes: Scopes, scope: Scope) -> None:
    for session in _own_sessions() or ():
        _stamp_deletes(session, scopes, scope)
        if scope is not NO_SCOPE and not session._is_clean():
            _add_cause(session, scopes, scope)


def flushing(session: Session) -> None:
    for scopes in list(session.info.get(_CAUSES, ())):
        if _stamp_deletes(session, scopes, scopes.current()):
            _add_cause(session, scopes, scopes.current())


def scope_of(session: Session, state: Any, scopes: Scopes, *, is_deleted: bool) -> Scope:
    current, own = scopes.current(), _stamps.pop(state, None)
    if is_deleted:
        own = session.info.get(_DELETES, {}).get((scopes, state))
    if own is not None:
        return own.within(current)
    causes: list[Scope] = session.info.get(_CAUSES, {}).get(scopes, [current])
    is_clear = len(causes) == 1 and (current.actor is None or _same_actor(current, causes[0]))
    is_clear |= all(cause.actor is None for cause in causes)
    return causes[0].within(current) if is_clear else Scope(None, current.correlation_id)


def discarded(state: Any) -> None:
    _stamps.pop(state, None)


def forget(session: Session, *, ended: bool) -> None:
    session.info.pop(_CAUSES, None)
    session.info.pop(_DELETES, None)
    if ended and (sessions := _own_sessions()):
        sessions.discard(session)


def _stamp_deletes(session: Session, scopes: Scopes, scope: Scope) -> int:
    """Only the new ones. The public `deleted` would copy them all, at each block."""
    stamps = session.info.setdefault(_DELETES, {})
    before = len(stamps)
    for state in reversed(session._deleted):
        if (scopes, state) in stamps:
            break
        stamps[scopes, state] = scope
    return len(stamps) - before


def _add_cause(session: Session, scopes: Scopes, scope: Scope) -> None:
    causes = session.info.setdefault(_CAUSES, {}).setdefault(scopes, [])
    if len(causes) < 2 and not any(_same_actor(scope, other) for other in causes):
        causes.append(scope)


def _same_actor(one: Scope, other: Scope) -> bool:
    return one.actor is other.actor or bool(one.actor == other.actor)


def _own_sessions() -> weakref.WeakSet[Session] | None:
    owner, sessions = _used.get((0, None))
    return sessions if owner == _owner() else None


def _owner() -> int:
    with suppress(RuntimeError):
        return id(asyncio.current_task())
    return threading.get_ident()
