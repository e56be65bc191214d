"""MySQL and MariaDB on InnoDB, in READ COMMITTED, where an empty read takes no gap lock."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from firm_core.dialects.base import Dialect, Server, Trouble, require_version
from firm_core.dialects.loans import MySQLLoans
from firm_core.dialects.portable import KEYS, ROWS
from firm_core.errors import DatabaseUnavailable
from firm_core.primitives import Expression, Inserts, column_names, key_of, kind_of
from firm_core.statements import Key, Params, Row, Statement, Template, as_json
lazy from firm_core.transactions import Cursor, Transaction

_GONE = (0, 1040, 1053, 1927, 2002, 2003, 2006, 2013, 2014, 2026, 2045, 2055, 4031)
_READ_ONLY = (1290, 1792, 1836)
_TROUBLES = {
    **dict.fromkeys((1020, 1205, 1213), Trouble.CONTENTION),
    **dict.fromkeys(_GONE + _READ_ONLY, Trouble.DISCONNECTED),
    1062: Trouble.DUPLICATE,
    1146: Trouble.NO_TABLE,
    **dict.fromkeys((1044, 1142, 1227, 1419), Trouble.FORBIDDEN),
}
_ALREADY_THERE = (1050, 1060, 1061, 1359)
_KEY_TYPES = {"bigint": "BIGINT", "text": "VARCHAR(255) CHARACTER SET ascii COLLATE ascii_bin"}
_LONG_ROW = 300
_LONGEST_JSON = 4 * 2**20  # escaped, it still fits MariaDB's 16 MB packet


class MySQL(Dialect):
    name = "mysql"
    loans = MySQLLoans()
    drivers = ("pymysql", "mysqldb")
    now = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
    one_of = "{column} IN {members}"
    pinned_descending = "{column} DESC"  # MariaDB would sort for the other
    trigger_names = (
        "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
    )
    trigger_rights = (
        "TRIGGER on the database and, with a binary log, SUPER or log_bin_trust_function_creators"
    )
    trigger_script = "DELIMITER //\n{sql}//\nDELIMITER ;"
    select_first = (
        "SELECT {columns} FROM {table} FORCE INDEX ({index}) "
        "WHERE {where} ORDER BY {order} LIMIT {limit}"
    )
    # MySQL refuses to lock a JSON_TABLE. MariaDB has no OF, and skips this comment.
    for_update = " FOR UPDATE /*!80001 OF {table} */"
    for_update_or_skip = for_update + " SKIP LOCKED"
    numbering = (
        "UPDATE JSON_TABLE({keys}, '$[*]' "
        "COLUMNS (place FOR ORDINALITY, wanted_key BIGINT PATH '$')) AS wanted "
        "STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) "
        "SET {table}.{column} = {after} + wanted.place WHERE {key} = wanted.wanted_key"
    )
    delete_keyed = "DELETE {table} FROM {keyed}"
    # Not INSERT IGNORE, which also ignores a value that is too long.
    if_absent = or_lock = "ON DUPLICATE KEY UPDATE {key} = {key}"
    or_replace = "ON DUPLICATE KEY UPDATE {changes}"
    replacement = "{name} = VALUES({name})"  # MariaDB has no other spelling

    def set_up(self, cursor: Cursor, stall_timeout: float, lock_timeout: float) -> None:
        cursor.connection.autocommit(True)
        cursor.connection.set_character_set("utf8mb4")
        ((version,),) = cursor.script("SELECT VERSION()")
        if "mariadb" in version.lower():
            require_version("MariaDB", version, (10, 6))
            silence = "idle_transaction_timeout"
        else:
            require_version("MySQL", version, (8, 0, 19))
            # MySQL has no timeout for transactions alone, so idle connections expire too.
            silence = "wait_timeout"
        cursor.script("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        wait = math.ceil(lock_timeout)
        cursor.script(
            f"SET SESSION {silence} = {math.ceil(stall_timeout)}, "
            f"innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}"
        )
        cursor.notes["takes_scripts"] = _takes_scripts(cursor)

    def describe(self, tx: Transaction) -> Server:
        ((version, most, per_user, flush, logs, form),) = tx.script(
            "SELECT VERSION(), @@max_connections, @@max_user_connections, "
            "@@innodb_flush_log_at_trx_commit, @@log_bin, @@binlog_format"
        )
        ((_, in_use),) = tx.script("SHOW GLOBAL STATUS LIKE 'Threads_connected'")
        complaints = []
        if flush in (0, 2):
            complaints += [
                f"innodb_flush_log_at_trx_commit is {flush}, so a crash can lose commits."
            ]
        if logs and form == "STATEMENT":
            complaints += ["binlog_format is STATEMENT, which refuses our writes. Use ROW."]
        product = "MariaDB" if "mariadb" in version.lower() else "MySQL"
        allowed = min(most, per_user) if per_user > 0 else most
        return Server(f"{product} {version.partition('-')[0]}", allowed, int(in_use), complaints)

    def socket_of(self, connection: Any) -> int:
        # PyMySQL has no public way to its socket.
        return int(getattr(connection, "_sock", connection).fileno())

    def begin(self, cursor: Cursor) -> None:
        cursor.script("BEGIN")

    def classify(self, error: Exception) -> Trouble:
        return _TROUBLES.get(_code(error), Trouble.OTHER)

    def identity(self, tx: Transaction, table: str) -> object:
        return tuple(tx.script("SELECT DATABASE(), @@hostname, @@port, @@datadir")[0])

    def has_table(self, tx: Transaction, table: str) -> bool:
        return bool(
            tx.script(
                "SELECT 1 FROM information_schema.tables "
                f"WHERE table_schema = DATABASE() AND table_name = '{table}'"
            )
        )

    @contextmanager
    def migration_lock(self, tx: Transaction, name: str) -> Iterator[None]:
        # The lock is server-wide, and its name has at most 64 characters.
        lock = f"CONCAT('{name}.', CRC32(DATABASE()))"
        if tx.script(f"SELECT GET_LOCK({lock}, 50)")[0][0] != 1:
            raise DatabaseUnavailable("Another migration is running. Try again when it has ended.")
        try:
            yield
        finally:
            tx.script(f"SELECT RELEASE_LOCK({lock})")

    def change_schema(self, tx: Transaction, sql: str) -> None:
        # DDL commits as it goes, so a migration that was cut short meets its own first steps.
        try:
            tx.script(sql)
        except Exception as error:
            if _code(getattr(error, "orig", error)) not in _ALREADY_THERE:
                raise

    def pack(self, members: Collection[Key]) -> object:
        # Both drivers write a tuple as `(a, b)`. Nothing matches the control character.
        return tuple(members) or ("\x01",)

    def for_async_driver(self, sql: str, params: Any) -> tuple[str, Any]:
        # On PyMySQL 1.2, aiomysql can send neither bytes nor a tuple.
        *pieces, last = sql.split("%s")
        texts, values = [], []
        for piece, value in zip(pieces, params, strict=True):
            if type(value) is bytes:
                texts.append(f"{piece}UNHEX(%s)")
                values.append(value.hex())
            elif type(value) is tuple:
                texts.append(f"{piece}({', '.join(['%s'] * len(value))})")
                values += value
            else:
                texts.append(f"{piece}%s")
                values.append(value)
        return "".join([*texts, last]), tuple(values)

    def insert_alone(self, cursor: Cursor, inserts: Inserts, params: Params) -> None:
        if not cursor.notes["takes_scripts"]:
            super().insert_alone(cursor, inserts, params)
            return
        compiled = [statement.compiled(cursor.driver) for statement in inserts.separately]
        statements = [cursor.cursor.mogrify(one.sql, one.bind(params)) for one in compiled]
        _run_together(cursor, "; ".join(["BEGIN", *statements, "COMMIT"]))

    def insert_many(self, tx: Transaction, table: sa.Table, rows: Sequence[Row]) -> None:
        # PyMySQL is slow for each value, and JSON_TABLE for each byte.
        text = as_json(rows)
        if len(text) < _LONG_ROW * len(rows) and len(text) < _LONGEST_JSON:
            tx.run(_from_json(table), {"rows": text})
        else:
            super().insert_many(tx, table, rows)

    def onward(self, columns: Sequence[Expression], start: Sequence[Expression]) -> Expression:
        # A comparison of rows is only a filter here. Spelled out, it is a range of the index.
        condition = columns[-1] >= start[-1]
        for column, value in zip(columns[-2::-1], start[-2::-1], strict=True):
            condition = (column > value) | ((column == value) & condition)
        return Template("({condition})", condition=condition)

    def keyed(self, table: sa.Table) -> Template:
        # With `key IN (...)` InnoDB scans a small table whole, and waits on other workers' rows.
        key = key_of(table)
        return Template(
            "JSON_TABLE({keys}, '$[*]' COLUMNS (wanted_key {kind} PATH '$')) AS wanted "
            "STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) WHERE {key} = wanted.wanted_key",
            keys=KEYS,
            kind=_KEY_TYPES[kind_of(key)],
            table=table,
            key=key,
        )


def _run_together(cursor: Cursor, sql: str) -> None:
    cursor.cursor.execute(sql)
    while cursor.cursor.nextset():  # an error in a later statement is raised here
        pass


def _takes_scripts(cursor: Cursor) -> bool:
    """Whether the connection was opened to take several statements in one round trip."""
    try:
        _run_together(cursor, "DO 0; DO 0")
    except cursor.connection.ProgrammingError:
        return False
    return True


@functools.cache
def _from_json(table: sa.Table) -> Statement:
    names = column_names(table)
    fields = [
        f"field_{index} {_field_type(column)} PATH '$[{index}]'"
        for index, column in enumerate(table.columns)
    ]
    insert = Template(
        "INSERT INTO {table} ({names}) "
        "SELECT * FROM JSON_TABLE({rows}, '$[*]' COLUMNS ({fields})) AS given",
        table=table,
        names=names,
        rows=ROWS,
        fields=fields,
    )
    return Statement(insert)


def _field_type(column: sa.Column[Any]) -> str:
    if isinstance(column.type, sa.Integer):
        return "BIGINT"
    length = getattr(column.type, "length", None)
    return f"{f'VARCHAR({length})' if length else 'LONGTEXT'} CHARACTER SET utf8mb4"


def _code(error: Exception) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else -1
