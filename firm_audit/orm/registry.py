"""Which classes are tracked, by which log, and under which rules."""

import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import Mapper

from firm_audit.model.changes import Rules
from firm_audit.orm.fields import Fields
from firm_audit.recorder import Recorder
from firm_core.errors import ConfigurationError


class Tracked(NamedTuple):
    recorder: Recorder
    fields: Fields


_declared: weakref.WeakKeyDictionary[type, tuple[Recorder, Rules]] = weakref.WeakKeyDictionary()
#: Worked out at the first change, when the mappers are configured.
_resolved: dict[Mapper[Any], Tracked | None] = {}


def add(model: type, recorder: Recorder, lists: Mapping[str, Iterable[str]]) -> list[Mapper[Any]]:
    """Returns the mappers of the class and its subclasses."""
    mapper: Any = sa.inspect(model, raiseerr=False) if isinstance(model, type) else None
    if not isinstance(mapper, Mapper):
        raise ConfigurationError(f"track takes a class that SQLAlchemy maps, not {model!r:.80}.")
    rules = Rules.of(lists)
    # Not `column_attrs`, which needs the classes that its relationships name to exist by now.
    family = list(mapper.self_and_descendants)
    known = {name for one in family for name in one.columns.keys()}  # noqa: SIM118
    rules.check(model, known, [name for name, one in mapper.columns.items() if one.primary_key])
    _declared[model] = (recorder, rules)
    _resolved.clear()
    return family


def remove(model: type) -> None:
    _declared.pop(model, None)
    _resolved.clear()


def declared_for(model: type) -> list[tuple[Recorder, Rules]]:
    return [_declared[kind] for kind in model.__mro__ if kind in _declared]


def find(mapper: Mapper[Any]) -> Tracked | None:
    try:
        return _resolved[mapper]
    except KeyError:
        return _resolved.setdefault(mapper, _resolve(mapper))


def _resolve(mapper: Mapper[Any]) -> Tracked | None:
    """A subclass has the rules of its bases as well as its own."""
    if not (found := declared_for(mapper.class_)):
        return None
    rules = Rules()
    for _, more in found:
        rules |= more
    return Tracked(found[0][0], Fields(mapper, rules))
