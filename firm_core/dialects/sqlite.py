"""SQLite: one writer at a time, in WAL mode, with every commit synced."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from firm_core.dialects.base import Dialect, Server, Trouble, require_version
from firm_core.dialects.loans import SQLiteLoans
from firm_core.errors import ConfigurationError
lazy from firm_core.transactions import Cursor, Transaction

_WATCH_INTERVAL = 0.01


class SQLite(Dialect):
    name = "sqlite"
    loans = SQLiteLoans()
    drivers = ("pysqlite",)
    now = "(CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER) * 1000)"
    one_of = "{column} IN (SELECT value FROM json_each({members}))"
    least = "min({values})"
    unless_binary = "CASE WHEN {column} >= x'' THEN '(binary)' ELSE {column} END"
    embedded = True
    listens = True
    trigger_names = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
    contention_advice = (
        "SQLite has one writer at a time. If your own transaction is open, "
        "pass it as conn= so that this call joins it."
    )
    select_first = (
        "SELECT {columns} FROM {table} INDEXED BY {index} "
        "WHERE {where} ORDER BY {order} LIMIT {limit}"
    )
    for_update = for_update_or_skip = skip_locked = ""
    # The driver gives up the GIL for each field of each row. Beside a job that computes, getting
    # it back takes 5 ms each time, with the write lock held. So rows go in and out all at once.
    packed_rows = "SELECT group_concat(packed) FROM ({select})"

    def set_up(self, cursor: Cursor, stall_timeout: float, lock_timeout: float) -> None:
        require_version("SQLite", sqlite3.sqlite_version, (3, 35))
        cursor.connection.autocommit = sqlite3.LEGACY_TRANSACTION_CONTROL
        cursor.connection.rollback()
        cursor.connection.isolation_level = None
        # SQLite's own wait grows to 100 ms between tries, and starves beside a busy worker.
        cursor.script("PRAGMA busy_timeout = 20")
        if not self.identity(cursor, ""):
            raise ConfigurationError(
                "An in-memory SQLite database cannot be shared between connections. "
                "Use a file; in tests, a temporary one."
            )
        cursor.script("PRAGMA synchronous = FULL")

    def describe(self, tx: Transaction) -> Server:
        return Server(f"SQLite {sqlite3.sqlite_version}", None, None, [])

    def before_write(self, cursor: Cursor) -> None:
        # Not at set-up: the switch needs the write lock, which a caller of ours may be holding.
        if "wal" not in cursor.notes:
            cursor.notes["wal"] = cursor.script("PRAGMA journal_mode = WAL")

    def begin(self, cursor: Cursor) -> None:
        cursor.script("BEGIN IMMEDIATE")

    def classify(self, error: Exception) -> Trouble:
        code = getattr(error, "sqlite_errorcode", 0)
        if code & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
            return Trouble.CONTENTION
        if str(error).startswith("no such table"):
            return Trouble.NO_TABLE
        return Trouble.OTHER

    def identity(self, tx: Transaction, table: str) -> object:
        path = tx.script("PRAGMA database_list")[0][2]
        return path and os.path.realpath(path)

    def identity_from(self, url: sa.URL) -> object:
        plain = url.database and os.path.isabs(url.database)
        return os.path.realpath(url.database or "") if plain else None

    def has_table(self, tx: Transaction, table: str) -> bool:
        return bool(tx.script(f"SELECT 1 FROM sqlite_master WHERE name = '{table}'"))

    @contextmanager
    def migration_lock(self, tx: Transaction, name: str) -> Iterator[None]:
        # The first write takes the lock. On a caller's connection, which may or may not be in a
        # transaction, a savepoint makes the migration atomic without committing anything of theirs.
        tx.script("SAVEPOINT firm_migration")
        try:
            yield
        except BaseException:
            tx.script("ROLLBACK TO firm_migration")
            raise
        finally:
            tx.script("RELEASE firm_migration")

    def listen(self, cursor: Cursor, topic: str) -> tuple[bool, float]:
        version = cursor.script("PRAGMA data_version")
        changed = version != cursor.notes.get("data_version")
        cursor.notes["data_version"] = version
        return changed, _WATCH_INTERVAL
