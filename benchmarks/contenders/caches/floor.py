"""The floor of a single read or write: one statement by primary key, on the bare driver."""

import sqlite3
import time

import psycopg
import pymysql
from sqlalchemy import make_url

TABLE = """
CREATE TABLE IF NOT EXISTS entries (name VARCHAR(99) PRIMARY KEY, value {text}, at BIGINT)"""
GET = "SELECT value FROM entries WHERE name = ?"
# With the time, since InnoDB does not write a row that is unchanged.
REPLACE = "REPLACE INTO entries VALUES (?, ?, ?)"
UPSERT = """
INSERT INTO entries VALUES (?, ?, ?)
ON CONFLICT (name) DO UPDATE SET value = excluded.value, at = excluded.at"""


class Floor:
    def __init__(self, given: str) -> None:
        url, placeholder, put, text = make_url(given), "%s", REPLACE, "TEXT"
        if url.drivername == "sqlite":
            connection, placeholder = sqlite3.connect(url.database, isolation_level=None), "?"
            connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        elif url.drivername == "postgresql":
            connection, put = psycopg.connect(given, autocommit=True), UPSERT
        else:
            arguments = url.translate_connect_args(username="user")
            connection, text = pymysql.connect(**arguments, autocommit=True), "MEDIUMTEXT"
        self._cursor = connection.cursor()
        self._cursor.execute(TABLE.format(text=text))
        self._get, self._put = (sql.replace("?", placeholder) for sql in (GET, put))

    def get(self, key: str) -> str:
        self._cursor.execute(self._get, (key,))
        return self._cursor.fetchall()[0][0]

    def set(self, key: str, text: str) -> None:
        self._cursor.execute(self._put, (key, text, time.time_ns()))

    def set_many(self, values: dict[str, str]) -> None:
        self._cursor.execute("BEGIN")
        self._cursor.executemany(self._put, [(*item, 0) for item in values.items()])
        self._cursor.execute("COMMIT")


connect, fill = Floor, Floor.set_many
