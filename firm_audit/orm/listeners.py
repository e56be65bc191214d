"""Ties tracking to SQLAlchemy's events. Each listener is named for its event."""

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import MANYTOONE, Mapper, Session, SessionTransaction

from firm_audit.orm import authors, flushes, registry
from firm_audit.recorder import Recorder

_SIMPLE = (str, int, float, bool)

_watched: weakref.WeakSet[Mapper[Any]] = weakref.WeakSet()


def track(model: type, recorder: Recorder, **lists: Iterable[str]) -> None:
    family = registry.add(model, recorder, lists)
    recorder.scopes.on_leaving = authors.leaving
    _listen()
    for mapper in family:
        if mapper.configured:
            mapper_configured(mapper, mapper.class_)


@functools.cache
def _listen() -> None:
    def listen(target: type, *functions: Any, **options: bool) -> None:
        for function in functions:
            sa.event.listen(target, function.__name__, function, **options)

    listen(Mapper, mapper_configured)
    listen(Mapper, flushes.after_insert, flushes.before_update, raw=True)
    listen(Mapper, flushes.after_update, flushes.before_delete, raw=True)
    listen(Session, after_transaction_create, after_transaction_end, flushes.after_flush)
    listen(Session, transient_to_pending, raw=True)
    listen(Session, before_flush, insert=True)


def mapper_configured(mapper: Mapper[Any], kind: type) -> None:
    if registry.declared_for(kind) and mapper not in _watched:
        _watched.add(mapper)
        sa.event.listen(kind, "expire", expire, raw=True)
        for one in mapper.iterate_properties:
            if hasattr(one, "columns") or getattr(one, "direction", None) is MANYTOONE:
                attribute = mapper.class_manager[one.key]
                sa.event.listen(attribute, "set", assigned, raw=True)
                sa.event.listen(attribute, "modified", modified, raw=True)


def assigned(state: Any, value: object, old: object, initiator: object) -> None:
    is_same = type(value) is type(old) and type(value) in _SIMPLE and value == old
    if value is not old and not is_same:
        authors.changed(state)


def modified(state: Any, initiator: object) -> None:
    authors.changed(state)


def expire(state: Any, names: object) -> None:
    if names is None:
        authors.discarded(state)


def transient_to_pending(session: Session, state: Any) -> None:
    authors.changed(state)


def before_flush(session: Session, flush: object, objects: object) -> None:
    authors.flushing(session)


def after_transaction_create(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        authors.uses(session)


def after_transaction_end(session: Session, transaction: SessionTransaction) -> None:
    """A flush has a transaction of its own, which also ends if it fails."""
    flushes.forget(session)
    authors.forget(session, ended=transaction.parent is None)
