"""Records the changes to Django's models, in the transaction that makes them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from django.db import connections, models, transaction
from django.db.models import signals

from firm_audit.model.changes import Rules
from firm_contrib.django.objects import audit
from firm_contrib.django.tracked_table import TrackedTable
from firm_core.errors import ConfigurationError, UnstorableValue, WrongConnection

_declared: dict[type, Rules] = {}
_LINK_VERBS = {"post_add": "linked", "pre_remove": "unlinked", "pre_clear": "unlinked"}


def track(
    model: Any = None,
    /,
    *,
    exclude: Iterable[str] = (),
    redact: Iterable[str] = (),
    reveal: Iterable[str] = (),
) -> Any:
    """Record each save, delete and many-to-many change of this model. It is also a decorator.

    Its subclasses are tracked too, and so are the tables that it inherits from.
    """
    if model is None:
        return functools.partial(track, exclude=exclude, redact=redact, reveal=reveal)
    if not (isinstance(model, type) and issubclass(model, models.Model)):
        raise ConfigurationError(f"track takes a Django model, not {model!r:.80}.")
    rules = Rules.of({"exclude": exclude, "redact": redact, "reveal": reveal})
    meta = model._meta  # type: ignore[attr-defined]
    key = [field.name for field in meta.fields if field.primary_key]
    rules.check(model, [field.name for field in (*meta.fields, *meta.many_to_many)], key)
    _declared[model] = rules
    _table_of.cache_clear()
    for root in (model, *meta.get_parent_list()):  # a proxy's parent is its concrete model
        _listen_to(root)
    signals.class_prepared.connect(_listen_if_tracked)
    signals.m2m_changed.connect(_links_changed)
    return model


def _listen_to(model: Any) -> None:
    if not hasattr(model._save_table, "is_tracking"):
        model._save_table = _recording(model._save_table)
    # For each class, because a receiver for all would end Django's fast deletes everywhere.
    signals.pre_delete.connect(_deleting, sender=model)
    for subclass in model.__subclasses__():
        _listen_to(subclass)


def _listen_if_tracked(sender: Any, **signal: object) -> None:
    if hasattr(sender._save_table, "is_tracking"):
        _listen_to(sender)


@functools.cache
def _table_of(model: Any) -> TrackedTable | None:
    """With the rules of each tracked class that has a share in this table's rows."""
    found = [
        rules
        for known, rules in _declared.items()
        if issubclass(known, model) or issubclass(model, _concrete(known))
    ]
    return TrackedTable(model, functools.reduce(Rules.__or__, found)) if found else None


def _concrete(model: Any) -> Any:
    return model._meta.concrete_model or model


def _recording(save_table: Callable[..., bool]) -> Callable[..., bool]:
    """Django's signals come outside any transaction. This is the one step that writes a row."""

    @functools.wraps(save_table)
    def save(
        self: Any,
        raw: bool = False,
        cls: Any = None,
        force_insert: Any = False,
        force_update: bool = False,
        using: Any = None,
        update_fields: Any = None,
    ) -> bool:
        write = functools.partial(
            save_table, self, raw, cls, force_insert, force_update, using, update_fields
        )
        if not (table := _table_of(cls)):
            return write()
        with transaction.atomic(using, savepoint=False):
            before = None if force_insert else table.read(self, using)
            was_there = write()
            after = table.read(self, using) or table.held_by(self)
            data = table.data(before if was_there else None, after)
            _record(table, "updated" if was_there else "created", table.key_of(self), data, using)
        return was_there

    save.is_tracking = True  # type: ignore[attr-defined]
    return save


def _deleting(sender: Any, instance: Any, using: str, **signal: object) -> None:
    if (table := _table_of(_concrete(sender))) and (before := table.read(instance, using)):
        _record(table, "deleted", table.key_of(instance), table.data(before, None), using)


def _links_changed(
    sender: Any, instance: Any, action: str, reverse: bool, model: Any, using: str, **signal: Any
) -> None:
    """The event's subject is the model that declares the field, from whichever side it came."""
    fields = (model if reverse else instance)._meta.many_to_many
    field = next((one for one in fields if one.remote_field.through is sender), None)
    table = field and action in _LINK_VERBS and _table_of(_concrete(field.model))
    if not (field and table) or table.leaves_out(field.name):
        return
    sides = [field.m2m_field_name(), field.m2m_reverse_field_name()]
    near, far = reversed(sides) if reverse else sides
    links = sender._base_manager.using(using).filter(**{near: instance})
    if signal["pk_set"] is not None:
        links = links.filter(**{f"{far}__in": signal["pk_set"]})
    by_owner = defaultdict(list)
    for owner, other in links.order_by("pk").values_list(*sides):
        by_owner[owner].append(other)
    for owner, others in by_owner.items():
        _record(table, _LINK_VERBS[action], owner, table.links(field, others), using)


def _record(table: TrackedTable, verb: str, key: object, data: object, using: str) -> None:
    if data is None:
        return
    action = f"{table.noun}.{verb}"
    try:
        audit.record(action, subject=table.subject(key), data=data, conn=connections[using])
    except UnstorableValue as error:
        error.add_note(f"It is the event {action}. To leave a field out, use exclude=.")
        raise
    except WrongConnection:
        raise WrongConnection(
            f"The event {action} must commit with its row, in the database {using!r}. "
            f"Put the audit log there, with FIRM['AUDIT'] = {{'database': {using!r}}}."
        ) from None
