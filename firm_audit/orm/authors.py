"""Remembers under which scope a change was made, since its flush may come after the scope's end.

In `with session.begin(), audit.context(actor=user):` it always does.
"""

import asyncio
import threading
import weakref
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from firm_audit.model.draft import Scope
from firm_audit.scopes import Scopes

_STAMPS = "firm_audit_stamps"

#: A task inherits variables, and a pooled thread serves many requests. So a session counts as ours
#: only if it began both in this context and in this very task or thread.
_begun: ContextVar[tuple[int, weakref.WeakSet[Session]]] = ContextVar("firm_audit_sessions")


def began(session: Session) -> None:
    if (sessions := _own_sessions()) is None:
        _begun.set((_owner(), sessions := weakref.WeakSet()))
    sessions.add(session)


def stamp(scopes: Scopes, scope: Scope) -> None:
    """Put the unflushed changes down to `scope`, but for those that have an earlier one."""
    for session in _own_sessions() or ():
        for one in chain(session.new, session.dirty, session.deleted):
            session.info.setdefault(_STAMPS, {}).setdefault((scopes, sa.inspect(one)), scope)


def scope_of(session: Session, state: Any, scopes: Scopes) -> Scope:
    stamped: Scope | None = session.info.get(_STAMPS, {}).get((scopes, state))
    return stamped.within(scopes.current()) if stamped else scopes.current()


def forget(session: Session, *, ended: bool) -> None:
    session.info.pop(_STAMPS, None)
    if ended and (sessions := _own_sessions()):
        sessions.discard(session)


def _own_sessions() -> weakref.WeakSet[Session] | None:
    owner, sessions = _begun.get((0, None))
    return sessions if owner == _owner() else None


def _owner() -> int:
    with suppress(RuntimeError):
        return id(asyncio.current_task())
    return threading.get_ident()
