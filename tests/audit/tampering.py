"""Someone with full rights to the database, and without the key."""

from contextlib import contextmanager

import sqlalchemy as sa

from firm_audit import Ref
from firm_audit.migrations.triggers import triggers
from firm_audit.schema import events, marks, seals

KEY = "the key of this test's audit log"
OTHER_KEY = "another key that is just as long"


def fill(audit, count, *, per_seal=None):
    """Sealed events, in which every column has a value."""
    for start in range(0, count, per_seal or count):
        audit.record_many(
            {
                "action": "invoice.paid",
                "actor": Ref("User", number % 3, name=f"Person {number % 3}"),
                "subject": Ref("Invoice", number, name=f"No. {number}"),
                "data": {"number": number},
                "context": {"ip": "192.0.2.1"},
                "correlation_id": f"request-{number}",
            }
            for number in range(start + 1, min(start + (per_seal or count), count) + 1)
        )
        audit.seal()


class Tamperer:
    def __init__(self, engine):
        self._engine = engine
        self._is_sqlite = engine.dialect.name == "sqlite"
        self._has_dropped = False

    def __call__(self, *statements):
        with self._engine.begin() as conn:
            for name in () if self._has_dropped else triggers(conn.dialect.name):
                table = name.partition("_no_")[0]
                on = f" ON {table}" if conn.dialect.name == "postgresql" else ""
                conn.exec_driver_sql(f"DROP TRIGGER {name}{on}")
            self._has_dropped = True
            for statement in statements:
                conn.execute(statement)

    def rows(self, table=events):
        with self._engine.connect() as conn:
            ordered = table.select().order_by(*table.primary_key)
            return [dict(row) for row in conn.execute(ordered).mappings()]

    def insert(self, row, table=events):
        """On SQLite the position is the id, and cannot be given."""
        if self._is_sqlite and table is events:
            row = {name: value for name, value in row.items() if name != "position"}
        return sa.insert(table).values(row)

    @contextmanager
    def undone(self):
        """Afterwards the tables are as they were."""
        saved = {table: self.rows(table) for table in (events, seals, marks)}
        try:
            yield
        finally:
            self(*(sa.delete(table) for table in saved))
            self(*(self.insert(row, table) for table, rows in saved.items() for row in rows))


def change(position, **values):
    return sa.update(events).where(events.c.position == position).values(values)


def delete(first, last=None):
    return sa.delete(events).where(events.c.position.between(first, last or first))


def delete_seals(first, last=2**40):
    return sa.delete(seals).where(seals.c.last_position.between(first, last))


def mark(trimmed):
    return sa.update(marks).values(trimmed=trimmed)
