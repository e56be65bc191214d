"""PostgreSQL, directly or through a pooler in transaction mode."""

import functools
import math
import select
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
import sqlalchemy as sa

from firm_core.dialects.base import Dialect, Server, Trouble, require_version
from firm_core.dialects.loans import PostgreSQLLoans
from firm_core.dialects.portable import ROWS, first_rows
from firm_core.primitives import Firsts, Inserts, Keyed, Move, column_names
from firm_core.statements import Params, Row, Statement, Template, as_json
lazy from firm_core.transactions import Cursor, Transaction

_TROUBLES = {
    **dict.fromkeys(("40001", "40P01", "55P03"), Trouble.CONTENTION),
    **dict.fromkeys(("57P01", "57P02", "57P03", "57P05", "53300"), Trouble.DISCONNECTED),
    "25P03": Trouble.DISCONNECTED,  # our own stall timeout
    "25006": Trouble.DISCONNECTED,  # read-only since a failover
    "23505": Trouble.DUPLICATE,
    "42P01": Trouble.NO_TABLE,
    "42501": Trouble.FORBIDDEN,
}
# Our tables go from empty to huge and back between two ANALYZEs, so their statistics are wrong
# most of the time. Every statement has an index that serves it; leave the planner no other way.
_SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_sort": "off",
    "jit": "off",
}
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_LISTEN_SLICE = 0.25
_COPY_FROM_ROWS = 4  # it takes two round trips


class PostgreSQL(Dialect):
    name = "postgresql"
    loans = PostgreSQLLoans()
    drivers = ("psycopg", "psycopg2")
    now = "CAST(date_part('epoch', statement_timestamp()) * 1000000 AS bigint)"
    one_of = (
        "{column} = "
        "ANY(ARRAY(SELECT json_array_elements_text(CAST({members} AS text)::json)::{kind}))"
    )
    notifies = True
    listens = True
    trigger_names = "SELECT tgname::text FROM pg_trigger WHERE pg_table_is_visible(tgrelid)"
    trigger_rights = "TRIGGER on the tables, CREATE on their schema and USAGE of plpgsql"
    after_dropping_trigger = ("DROP FUNCTION IF EXISTS {name}()",)
    select_first = "SELECT {columns} FROM {table} WHERE {where} ORDER BY {order} LIMIT {limit}"
    # The second condition keeps a plan from stale statistics to the index.
    numbering = (
        "WITH wanted AS (SELECT value::bigint AS wanted_key, ordinality AS place "
        "FROM json_array_elements_text(CAST({keys} AS text)::json) WITH ORDINALITY) "
        "UPDATE {table} SET {column} = {after} + wanted.place FROM wanted "
        "WHERE {key} = wanted.wanted_key AND {key} = ANY(ARRAY(SELECT wanted_key FROM wanted))"
    )
    or_lock = "ON CONFLICT ({whole_key}) DO UPDATE SET {key} = excluded.{key} WHERE false"
    packed_row = "{columns}"  # libpq reads a whole result in C

    def set_up(self, cursor: Cursor, stall_timeout: float, lock_timeout: float) -> None:
        connection = cursor.connection
        connection.rollback()
        connection.autocommit = True
        ((pid, version),) = cursor.script(
            "SELECT pg_backend_pid(), current_setting('server_version')"
        )
        require_version("PostgreSQL", version, (13,))
        # A pooler gives its clients made-up process ids. Behind one, nothing may outlive a
        # transaction: no setting, no prepared statement and no LISTEN.
        pooled = cursor.notes["pooled"] = pid != connection.info.backend_pid
        settings = {
            **_SETTINGS,
            "idle_in_transaction_session_timeout": math.ceil(stall_timeout * 1000),
            "lock_timeout": math.ceil(lock_timeout * 1000),
        }
        verb = "SET LOCAL" if pooled else "SET"
        setting = "; ".join(f"{verb} {name} = {value}" for name, value in settings.items())
        cursor.notes["begin"] = f"{_BEGIN}; {setting}" if pooled else _BEGIN
        if hasattr(connection, "prepare_threshold"):
            connection.prepare_threshold = None  # after DDL it would deallocate our statements too
        if not pooled:
            cursor.script(setting)

    def describe(self, tx: Transaction) -> Server:
        names = "server_version max_connections superuser_reserved_connections"
        switches = ("fsync", "synchronous_commit", "autovacuum")
        settings = ", ".join(f"current_setting('{one}')" for one in (*names.split(), *switches))
        ((in_use, version, most, reserved, *states),) = tx.script(
            f"SELECT (SELECT count(*) FROM pg_stat_activity WHERE datid IS NOT NULL), {settings}"
        )
        effects = ("a crash can lose commits",) * 2 + ("the queue will slow down",)
        complaints = [
            f"{name} is off, so {effect}."
            for name, state, effect in zip(switches, states, effects, strict=True)
            if state == "off"
        ]
        allowed = int(most) - int(reserved)
        return Server(f"PostgreSQL {version.split()[0]}", allowed, int(in_use), complaints)

    def can_write_alone(self, cursor: Cursor) -> bool:
        return not cursor.notes["pooled"]

    def begin(self, cursor: Cursor) -> None:
        cursor.script(cursor.notes["begin"])

    def classify(self, error: Exception) -> Trouble:
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        if state is None:
            # Without a state it came from the client; these two classes are about the connection.
            lost = any(
                base.__name__ in ("OperationalError", "InterfaceError")
                or type(error).__name__ == "DatabaseError"
                for base in type(error).__mro__
            )
            return Trouble.DISCONNECTED if lost else Trouble.OTHER
        if state.startswith("08"):
            return Trouble.DISCONNECTED
        return _TROUBLES.get(state, Trouble.OTHER)

    def identity(self, tx: Transaction, table: str) -> object:
        return tuple(
            tx.script(
                f"SELECT current_database()::text, to_regclass('{table}')::oid::bigint, "
                "(date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint"
            )[0]
        )

    def has_table(self, tx: Transaction, table: str) -> bool:
        return bool(tx.script(f"SELECT to_regclass('{table}') IS NOT NULL")[0][0])

    @contextmanager
    def migration_lock(self, tx: Transaction, name: str) -> Iterator[None]:
        tx.script(f"SELECT pg_advisory_xact_lock({zlib.crc32(name.encode())})")
        yield

    def change_if_allowed(self, tx: Transaction, statements: Sequence[str]) -> bool:
        tx.script("SAVEPOINT firm_change")
        if not (allowed := super().change_if_allowed(tx, statements)):
            tx.script("ROLLBACK TO firm_change")
        return allowed

    def notify(self, cursor: Cursor, topic: str) -> None:
        cursor.script(f"NOTIFY {topic}")

    def listen(self, cursor: Cursor, topic: str) -> tuple[bool, float]:
        if cursor.notes["pooled"]:
            return False, 60
        if "listening" not in cursor.notes:
            cursor.notes["listening"] = cursor.script(f"LISTEN {topic}")
            return True, 0
        connection = cursor.connection
        if callable(connection.notifies):
            return bool(list(connection.notifies(timeout=_LISTEN_SLICE, stop_after=1))), 0
        select.select([connection], [], [], _LISTEN_SLICE)  # psycopg2
        connection.poll()
        heard = bool(connection.notifies)
        connection.notifies.clear()
        return heard, 0

    def insert(self, tx: Transaction, inserts: Inserts, params: Params) -> None:
        tx.run(_fused(inserts), params)

    def insert_alone(self, cursor: Cursor, inserts: Inserts, params: Params) -> None:
        self.insert(cursor, inserts, params)  # one statement is atomic by itself

    def insert_many(self, tx: Transaction, table: sa.Table, rows: Sequence[Row]) -> None:
        copy = getattr(tx.cursor, "copy", None)
        if copy is not None and len(rows) >= _COPY_FROM_ROWS:
            with copy(f"COPY {table.name} ({', '.join(column_names(table))}) FROM STDIN") as stream:
                for row in rows:
                    stream.write_row(row)
        else:
            self._insert_with(tx, table, rows, "")

    def firsts(
        self, tx: Transaction, firsts: Firsts, counts: list[tuple[str, int]]
    ) -> Sequence[Row]:
        return tx.rows(_firsts(self, firsts), {"rows": as_json(dict(counts))})

    def move(self, tx: Transaction, move: Move, params: Params) -> Sequence[Row]:
        return tx.rows(_moving(self, move, False), params)

    def transfer(self, tx: Transaction, move: Move, params: Params) -> int:
        return int(tx.value(_moving(self, move, True), params))

    def _insert_with(
        self, tx: Transaction, table: sa.Table, rows: Sequence[Row], ending: str
    ) -> None:
        if any(isinstance(column.type, sa.LargeBinary) for column in table.columns):
            super()._insert_with(tx, table, rows, ending)
        elif rows:
            statement, record = _from_json(table, ending)
            tx.run(statement, {"rows": as_json([record(*row) for row in rows])})

    def _unpacked(self, tx: Transaction, statement: Statement, params: Params) -> Sequence[Row]:
        return tx.rows(statement, params)


@functools.cache
def _fused(inserts: Inserts) -> Statement:
    *first, last = inserts.statements
    return Statement(last.add_cte(*(insert.cte() for insert in first)))


@functools.cache
def _from_json(table: sa.Table, ending: str) -> tuple[Statement, Callable[..., object]]:
    """An insert of any number of rows through one parameter, which every driver can send."""
    insert = Template(
        "INSERT INTO {table} ({names}) "
        "SELECT {names} FROM json_populate_recordset(NULL::{table}, CAST({rows} AS text)::json)"
        " {ending}",
        ending=ending,
        table=table,
        names=column_names(table),
        rows=ROWS,
    )
    return Statement(insert), msgspec.defstruct("Record", column_names(table))


@functools.cache
def _firsts(dialect: PostgreSQL, firsts: Firsts) -> Statement:
    rows = first_rows(dialect, firsts, "wanted.key", "wanted.value::integer")
    wanted = Template("json_each_text(CAST({rows} AS text)::json) AS wanted", rows=ROWS)
    sql = "SELECT found.* FROM {wanted}, LATERAL ({rows}) AS found"
    return Statement(Template(sql, wanted=wanted, rows=rows))


@functools.cache
def _moving(dialect: PostgreSQL, move: Move, counting: bool) -> Statement:
    if isinstance(move.rows, Keyed):
        rows = Template(
            "{keyed} AND {where}", keyed=dialect.keyed(move.source), where=move.rows.where
        )
    else:
        # ARRAY() runs the locking query once. As a plain subquery it can run again and pass LIMIT.
        # A ctid saves finding each row a second time.
        locking = dialect.locking(move.rows, "ctid")
        rows = Template(
            "{table} WHERE ctid = ANY(ARRAY({locking}))", table=move.source, locking=locking
        )
    sql = "WITH moved AS (DELETE FROM {rows} RETURNING *)"
    result = "count(*)" if counting else move.result
    parts: dict[str, object] = {"rows": rows, "source": move.source, "result": result}
    if move.target is not None:
        sql += ", copied AS (INSERT INTO {target} ({names}) SELECT {values} FROM moved AS {source})"
        names, values = column_names(move.target), move.copied(move.target)
        parts.update(target=move.target, names=names, values=values)
    return Statement(Template(sql + " SELECT {result} FROM moved AS {source}", **parts))
