"""The tracked columns of one mapped class, and how to read them from the database.

Values come from the row, and not from the object, whose own may be expired, stale, changed in
place, or left for the database to work out.
"""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapper

from firm_audit.model.changes import Rules, Values, is_plain, noun_of, plain, speaks_of_encryption
from firm_audit.model.redaction import holds_secret
from firm_core.batches import batches

Key = tuple[Any, ...]


def _columns_of(mapper: Mapper[Any]) -> dict[str, sa.Column[Any]]:
    """By the names of their attributes, without the expressions that `column_property` maps."""
    found = {one.key: one.columns[0] for one in mapper.column_attrs}
    return {name: column for name, column in found.items() if isinstance(column, sa.Column)}


class Fields:
    def __init__(self, mapper: Mapper[Any], rules: Rules) -> None:
        self.mapper = mapper
        self.noun = noun_of(mapper.class_)
        self._rules = rules
        self._columns = {
            name: column
            for name, column in _columns_of(mapper).items()
            if name not in rules.exclude
        }
        self._hidden = {name for name in self._columns if self._hides(name)}
        self._key = key = mapper.primary_key
        self._key_names = [mapper.get_property_by_column(column).key for column in key]
        labelled = (one.label(None) for one in (*key, *self._columns.values()))
        self._all = sa.select(*labelled).select_from(mapper.persist_selectable)
        self._one = self._all.where(*(one == sa.bindparam(f"k{n}") for n, one in enumerate(key)))
        self._locked = self._one.with_for_update(key_share=True)

    def key_of(self, state: Any) -> Key:
        """As it is after this flush."""
        before = state.identity or [None] * len(self._key)
        return tuple(map(state.dict.get, self._key_names, before, strict=True))

    def read(self, connection: sa.Connection, key: Key, *, locking: bool = False) -> Values | None:
        params = {f"k{number}": part for number, part in enumerate(key)}
        row = connection.execute(self._locked if locking else self._one, params).first()
        return None if row is None else self._values(row, connection.dialect)

    def read_many(self, connection: sa.Connection, keys: Collection[Key]) -> dict[Key, Values]:
        """It may leave out a key that the database spells another way, such as "7" for 7."""
        found = {}
        for some in batches(keys) if len(keys) > 1 else ():
            if len(self._key) == 1:
                wanted = self._key[0].in_([part for (part,) in some])
            else:
                wanted = sa.tuple_(*self._key).in_(some)
            for row in connection.execute(self._all.where(wanted)):
                found[tuple(row[: len(self._key)])] = self._values(row, connection.dialect)
        return found

    def held_by(self, state: Any, dialect: sa.Dialect) -> Values:
        """For a row that cannot be found, because the database has rounded its key."""
        return self._values([*self.key_of(state), *map(state.dict.get, self._columns)], dialect)

    def data(self, before: Values | None, after: Values | None) -> Values | None:
        return self._rules.data(before, after, self._hidden)

    def _values(self, row: Sequence[Any], dialect: sa.Dialect) -> Values:
        pairs = zip(self._columns.items(), row[len(self._key) :], strict=True)
        return {name: _storable(value, column, dialect) for (name, column), value in pairs}

    def _hides(self, name: str) -> bool:
        column = self._columns[name]
        by_default = holds_secret(column, name) or _is_guarded(column.type)
        return self._rules.hides(name, by_default=by_default)


def _is_guarded(kind: Any) -> bool:
    if speaks_of_encryption(type(kind)):
        return True
    return isinstance(kind, sa.TypeDecorator) and _is_guarded(kind.impl_instance)


def _storable(value: Any, column: sa.Column[Any], dialect: sa.Dialect) -> Any:
    """A class of the application's own stands for what its column type sends to the database."""
    if is_plain(found := plain(value)):
        return found
    send: Any = getattr(type(column.type), "process_bind_param", None)
    if send in (None, sa.TypeDecorator.process_bind_param):
        return value
    return plain(send(column.type, value, dialect))
