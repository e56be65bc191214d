"""An enqueue on the caller's connection belongs to the caller's transaction."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import Engine, NullPool, create_engine, text
from sqlalchemy.orm import Session

from firm_core.errors import DatabaseUnavailable, WrongConnection
from tests.faults.ledger import once_each
from tests.faults.watching import counts
from tests.harness.servers import RECIPES

callers = pytest.mark.parametrize("connect", [Engine.connect, Session], ids=["core", "orm"])


@pytest.fixture
def orders(engine):
    """Creates the caller's own table, and returns a function that lists its rows."""
    with engine.begin() as conn:
        conn.execute(text("CREATE TABLE orders (id INTEGER PRIMARY KEY)"))

    def listed():
        with engine.connect() as conn:
            return conn.scalars(text("SELECT id FROM orders ORDER BY id")).all()

    return listed


def order(queue, conn, number):
    conn.execute(text(f"INSERT INTO orders VALUES ({number})"))
    return queue.by_name("tiny").using(conn=conn).enqueue(number)


@callers
def test_a_job_exists_exactly_when_the_callers_rows_do(queue, engine, orders, ledger, connect):
    """It is unseen while the transaction is open, goes with a rollback and stays with a commit."""
    with connect(engine) as conn:
        order(queue, conn, 1)
        conn.rollback()
        order(queue, conn, 2)
        assert counts(queue) == {}
        conn.commit()
    queue.drain()
    assert orders() == [2]
    assert ledger.runs() == once_each([2])


@callers
def test_a_rolled_back_savepoint_takes_only_its_own_jobs(queue, engine, orders, ledger, connect):
    """Single, delayed and bulk jobs go with it, and those before and after it stay."""
    tiny = queue.by_name("tiny")
    with connect(engine) as conn:
        order(queue, conn, 1)
        savepoint = conn.begin_nested()
        order(queue, conn, 2)
        tiny.using(conn=conn, delay=60).enqueue("delayed")
        queue.enqueue_many((tiny.prepare(f"bulk-{n}") for n in range(100)), conn=conn)
        savepoint.rollback()
        with conn.begin_nested():
            order(queue, conn, 3)
        conn.commit()
    queue.drain()
    assert orders() == [1, 3]
    assert ledger.runs() == once_each([1, 3])
    assert counts(queue) == {"finished": 2}


@callers
def test_a_job_that_opens_the_transaction_rolls_back_with_it(queue, engine, connect):
    """SQLite's driver begins a transaction only at some statements, so the first one matters."""
    tiny = queue.by_name("tiny")
    with connect(engine) as conn:
        tiny.using(conn=conn).enqueue(1)
        conn.rollback()
        queue.enqueue_many([tiny.prepare(2)], conn=conn)
        conn.rollback()
    assert counts(queue) == {}


@pytest.mark.only("sqlite")
@callers
def test_the_first_enqueue_on_a_new_file_can_join_an_open_write(
    make_queue, engine, orders, ledger, connect
):
    """The tables are made inside the caller's transaction, and made again if it rolls back."""
    queue = make_queue(migrated=False)
    with connect(engine) as conn:
        order(queue, conn, 1)
        conn.rollback()
        order(queue, conn, 2)
        conn.commit()
    queue.drain()
    assert orders() == [2]
    assert ledger.runs() == once_each([2])


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("joined_before", [False, True])
def test_an_enqueue_behind_the_callers_own_write_lock_suggests_conn(
    make_queue, engine, orders, joined_before
):
    """It would wait for ever, so it gives up, and leaves the caller's transaction usable."""
    queue = make_queue(migrated=False, timeout=0.5)
    with engine.begin() as conn:
        conn.execute(text("INSERT INTO orders VALUES (1)"))
        if joined_before:
            queue.by_name("tiny").using(conn=conn).enqueue(1)
        with pytest.raises(DatabaseUnavailable, match="pass it as conn="):
            queue.by_name("tiny").enqueue(2)
    assert orders() == [1]
    assert counts(queue) == ({"ready": 1} if joined_before else {})


@pytest.mark.parametrize("has_tables", [True, False])
def test_a_connection_to_another_database_is_refused(queue, make_queue, other_url, has_tables):
    """Nothing is written to either, even where the other has the same tables."""
    other = make_queue(other_url, migrated=has_tables)
    tiny = queue.by_name("tiny")
    with create_engine(other_url, poolclass=NullPool).begin() as conn:
        with pytest.raises(WrongConnection, match="belongs to another database"):
            tiny.using(conn=conn).enqueue(1)
        with pytest.raises(WrongConnection, match="belongs to another database"):
            queue.enqueue_many([tiny.prepare(2)], conn=conn)
        assert conn.scalar(text("SELECT 1")) == 1
    other.migrate()
    assert counts(queue) == counts(other) == {}


def test_a_connection_is_checked_for_each_queue_that_it_is_given_to(
    queue, make_queue, engine, other_url
):
    """Having been right for one queue does not make it right for another."""
    other = make_queue(other_url)
    with engine.begin() as conn:
        queue.by_name("tiny").using(conn=conn).enqueue(1)
        with pytest.raises(WrongConnection, match="belongs to another database"):
            other.by_name("tiny").using(conn=conn).enqueue(2)
    assert (counts(queue), counts(other)) == ({"ready": 1}, {})


def test_a_connection_to_a_namesake_on_another_server_is_refused(
    queue, make_queue, engine, own_server
):
    """Staging and production often differ only in their host."""
    name = engine.url.database
    with own_server.admin() as conn:
        owner = " OWNER firm" if own_server.kind == "postgresql" else ""
        conn.execute(text(f"CREATE DATABASE {name}{owner}"))
    namesake = own_server.create_database().rpartition("/")[0] + f"/{name}"
    other = make_queue(namesake)
    with (
        create_engine(namesake, poolclass=NullPool).begin() as conn,
        pytest.raises(WrongConnection, match="belongs to another database"),
    ):
        queue.by_name("tiny").using(conn=conn).enqueue(1)
    assert counts(queue) == counts(other) == {}


@pytest.mark.only(*RECIPES)
def test_a_connection_to_another_kind_of_database_is_refused(queue, tmp_path):
    """A development SQLite session must not swallow jobs meant for the server."""
    path = tmp_path / "development.db"
    with (
        create_engine(f"sqlite:///{path}", poolclass=NullPool).begin() as conn,
        pytest.raises(WrongConnection, match="belongs to another database"),
    ):
        queue.by_name("tiny").using(conn=conn).enqueue(1)
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("SELECT name FROM sqlite_master").fetchall() == []
