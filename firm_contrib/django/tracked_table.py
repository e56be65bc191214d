"""The tracked columns of one model's own table, read from the row and not from the object."""

from typing import Any

from django.db import connections, models

from firm_audit.model.changes import Rules, Values, is_plain, noun_of, plain, speaks_of_encryption
from firm_audit.model.ref import id_of_secret
from firm_core.secrecy import REDACTED, is_secret


class TrackedTable:
    def __init__(self, model: Any, rules: Rules) -> None:
        self.noun = noun_of(model)
        self._model = model
        self._rules = rules
        local = model._meta.local_concrete_fields
        self._fields = [field for field in local if not self.leaves_out(field.name)]
        self._hidden = {field.name for field in self._fields if self._hides(field)}

    def leaves_out(self, name: str) -> bool:
        return name in self._rules.exclude

    def key_of(self, instance: Any) -> Any:
        return instance._get_pk_val(self._model._meta)

    def subject(self, key: Any) -> tuple[type, object]:
        field = self._model._meta.pk
        key = key if isinstance(key, tuple) else field.to_python(key)  # "07" and 7 are one row
        if _holds_secret(field):
            key = id_of_secret(str(key))
        return self._model, key

    def read(self, instance: Any, using: str) -> Values | None:
        """With the lock that the write takes, so that what it finds stays true until then."""
        if not instance._is_pk_set(self._model._meta):
            return None
        lightly = connections[using].features.has_select_for_no_key_update
        rows = models.QuerySet(self._model, using=using).select_for_update(no_key=lightly)
        columns = [field.attname for field in self._fields]
        found = rows.filter(pk=self.key_of(instance)).order_by()
        return next((self._values(row) for row in found.values(*columns or ["pk"])), None)

    def held_by(self, instance: Any) -> Values:
        """For a row that cannot be found, because the database has made or rounded its key."""
        return self._values(vars(instance))

    def data(self, before: Values | None, after: Values | None) -> Values | None:
        return self._rules.data(before, after, self._hidden)

    def links(self, field: Any, keys: list[object]) -> Values:
        ids = [_storable(field.target_field, key) for key in keys]
        return {"field": field.name, "ids": REDACTED if self._hides(field) else ids}

    def _values(self, row: Values) -> Values:
        return {field.name: _storable(field, row.get(field.attname)) for field in self._fields}

    def _hides(self, field: Any) -> bool:
        return self._rules.hides(field.name, by_default=_holds_secret(field))


def _holds_secret(field: Any) -> bool:
    """By its name or type, as the key of a model such as `Token`, or by what it refers to."""
    if field.is_relation:
        return _holds_secret(field.target_field)
    is_number = isinstance(field, models.IntegerField)
    if is_number and (field.primary_key or field.name.endswith("id")):
        return False
    is_secret_key = field.primary_key and is_secret(noun_of(field.model))
    return is_secret(field.name) or is_secret_key or speaks_of_encryption(type(field))


def _storable(field: Any, value: object) -> object:
    """A class of the application's own stands for what its field sends to the database."""
    if is_plain(found := plain(value)) or is_plain(found := plain(field.get_prep_value(value))):
        return found
    return str(value)
