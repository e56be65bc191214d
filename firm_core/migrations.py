"""Runs a package's alembic revisions, with a version table of its own.

Revisions are always rendered to SQL first, so `firm migrate`, `--sql` and a migration on a caller's
connection run the same statements. A revision's `upgrade(op)` is handed its operations, which
leaves alembic's global `op` to the user's own history.
"""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

lazy from alembic.operations import Operations
lazy from alembic.runtime.migration import MigrationContext
lazy from alembic.script import ScriptDirectory

from firm_core.dialects.base import Dialect
from firm_core.errors import ConfigurationError
from firm_core.text import unknown
from firm_core.transactions import Transaction

_PREFIXES = ("firm_queue_", "firm_cache_", "firm_channel_", "firm_audit_")


def include_name(name: str | None, type_: str, parent_names: object) -> bool:
    """For alembic's `context.configure`: keeps autogenerate from dropping our tables."""
    return not (type_ == "table" and name is not None and name.startswith(_PREFIXES))


@contextmanager
def _without_alembics_log() -> Iterator[None]:
    """Its lines would say that it is only generating SQL, while we go on to run it."""
    log = logging.getLogger("alembic")
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)


@dataclass(frozen=True)
class Migrations:
    package: str
    #: Holds `versions/`, whose files are named `<revision>_<what>.py` and sort in their order.
    directory: Path
    #: For a dialect's name, the statements of each trigger. The tables work without them, so they
    #: are in no revision: an account that may not create them leaves them to a later migration.
    triggers: Callable[[str], Mapping[str, Sequence[str]]] = lambda dialect: {}

    @property
    def version_table(self) -> str:
        return f"{self.package}_version"

    def revisions(self, after: str | None = None) -> list[str]:
        """The revisions that follow `after`. Names are enough, so alembic stays unimported."""
        names = sorted(path.name for path in (self.directory / "versions").glob("[0-9]*.py"))
        return [name[:4] for name in names if after is None or name[:4] > after]

    def pending(self, tx: Transaction) -> list[str]:
        """A database that a newer release has migrated has none: old workers last out a deploy."""
        return self.revisions(after=self._current(tx))

    def missing_triggers(self, tx: Transaction) -> list[str]:
        wanted = self.triggers(tx.dialect.name)
        found = {name for (name,) in tx.script(tx.dialect.trigger_names)} if wanted else ()
        return [name for name in wanted if name not in found]

    def upgrade(self, tx: Transaction) -> list[str]:
        """Apply what is pending. Any number of processes may do so at once."""
        with tx.dialect.migration_lock(tx, self.version_table):
            if tx.dialect.has_table(tx, f"{self.package}_alembic_version"):
                raise ConfigurationError(
                    f"The {self.package} tables in this database belong to firm 1.0, which is "
                    "another project. Use another database, or follow docs/from-firm-1.md."
                )
            tx.script(self._create_version_table())
            current = self._current(tx)
            for statement in self._statements(tx.dialect, current):
                tx.dialect.change_schema(tx, statement)
            for name in self.missing_triggers(tx):
                tx.dialect.change_if_allowed(tx, self.triggers(tx.dialect.name)[name])
        return self.revisions(after=current)

    def sql(self, dialect: Dialect, after: str | None = None) -> str:
        """The script that takes a database from revision `after`, or from nothing, to the last."""
        if after is not None and after not in self.revisions():
            raise unknown("revision", after, self.revisions())
        statements = [self._create_version_table(), *self._statements(dialect, after)]
        pieces = [f"{statement};" for statement in statements]
        if after is None:
            triggers = dict.fromkeys(chain.from_iterable(self.triggers(dialect.name).values()))
            pieces += [dialect.trigger_script.format(sql=sql) for sql in triggers]
        return "".join(f"{piece}\n\n" for piece in pieces)

    def dropping(self, dialect: Dialect, tables: Iterable[str]) -> list[str]:
        """The statements that undo every revision."""
        names = self.triggers(dialect.name)
        return [
            *(f"DROP TABLE IF EXISTS {table}" for table in (self.version_table, *tables)),
            *(sql.format(name=name) for name in names for sql in dialect.after_dropping_trigger),
        ]

    def _current(self, tx: Transaction) -> str | None:
        if not tx.dialect.has_table(tx, self.version_table):
            return None
        version: str | None = tx.script(f"SELECT max(version_num) FROM {self.version_table}")[0][0]
        return version

    def _create_version_table(self) -> str:
        return (
            f"CREATE TABLE IF NOT EXISTS {self.version_table} "
            "(version_num VARCHAR(32) NOT NULL PRIMARY KEY)"
        )

    @functools.cache  # noqa: B019, as there is one of these for each package
    @_without_alembics_log()
    def _statements(self, dialect: Dialect, current: str | None) -> list[str]:
        output: Any = _Statements()
        context = MigrationContext.configure(
            dialect_name=dialect.name,
            dialect_opts={"paramstyle": "named"},  # the others would double each percent sign
            opts={"as_sql": True, "literal_binds": True, "output_buffer": output},
        )
        scripts = ScriptDirectory(str(self.directory))
        for revision in self.revisions(after=current):
            scripts.get_revision(revision).module.upgrade(Operations(context))
            output.append(
                f"UPDATE {self.version_table} SET version_num = '{revision}'"
                if current
                else f"INSERT INTO {self.version_table} (version_num) VALUES ('{revision}')"
            )
            current = revision
        return list(output)


class _Statements(list[str]):
    """Stands in for the file that alembic writes to, one statement a call."""

    def write(self, statement: str) -> None:
        self.append(statement.strip().removesuffix(";"))

    def flush(self) -> None:
        pass
