"""The harness does what the other tests rely on."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from sqlalchemy import NullPool, create_engine, inspect, text
from sqlalchemy.exc import DBAPIError

from tests.harness.waiting import wait_until

CREATE = "CREATE TABLE notes (id INTEGER PRIMARY KEY)"
INSERT = "INSERT INTO notes VALUES (1)"
ROOT = Path(__file__).parents[1]


def connect(url):
    return create_engine(url, poolclass=NullPool).connect()


def commit(url, *statements):
    with connect(url) as conn:
        for statement in statements:
            conn.execute(text(statement))
        conn.commit()


def notes(url):
    with connect(url) as conn:
        return conn.scalars(text("SELECT id FROM notes")).all()


def test_each_database_is_empty_separate_and_of_its_kind(kind, engine, other_url):
    commit(other_url, CREATE)
    assert inspect(engine).get_table_names() == []
    is_mariadb = getattr(engine.dialect, "is_mariadb", False)
    assert ("mariadb" if is_mariadb else engine.dialect.name) == kind


def test_a_commit_whose_reply_is_lost_has_happened(url, proxy):
    commit(url, CREATE)
    relay = proxy(url)
    relay.lose_reply_to(b"COMMIT", after=b"INSERT")
    commit(relay.url, "DELETE FROM notes")
    assert not relay.fired.is_set()

    with pytest.raises(DBAPIError):
        commit(relay.url, INSERT)
    assert relay.fired.is_set()
    assert notes(url) == [1]

    commit(relay.url, "INSERT INTO notes VALUES (2)")


@pytest.mark.only("postgresql")
@pytest.mark.parametrize("earlier_runs", [0, 2])
def test_a_prepared_statement_whose_reply_is_lost_has_run(url, proxy, earlier_runs):
    commit(url, CREATE)
    relay = proxy(url)
    options = {"isolation_level": "AUTOCOMMIT", "connect_args": {"prepare_threshold": 0}}
    insert = text("INSERT INTO notes VALUES (:id)")
    with create_engine(relay.url, poolclass=NullPool, **options).connect() as conn:
        for number in range(earlier_runs):
            conn.execute(insert, {"id": number})
        relay.lose_reply_to(b"INSERT")
        with pytest.raises(DBAPIError):
            conn.execute(insert, {"id": 9})
    assert 9 in notes(url)


def test_a_commit_that_is_cut_off_has_not_happened(url, proxy):
    commit(url, CREATE)
    relay = proxy(url)
    relay.cut_before(b"COMMIT", after=b"INSERT")
    with pytest.raises(DBAPIError):
        commit(relay.url, INSERT)
    assert relay.fired.is_set()
    assert notes(url) == []


def test_a_cut_ends_live_connections_and_admits_new_ones(url, proxy):
    relay = proxy(url)
    with connect(relay.url) as conn:
        relay.cut()
        with pytest.raises(DBAPIError):
            conn.execute(text("SELECT 1"))
    commit(relay.url, "SELECT 1")


def test_a_restart_cuts_connections_and_keeps_commits(own_server):
    url = own_server.create_database()
    commit(url, CREATE)
    with connect(url) as conn:
        conn.execute(text(INSERT))
        conn.commit()
        own_server.stop()
        with pytest.raises(DBAPIError):
            conn.execute(text("SELECT 1"))
    with pytest.raises(DBAPIError):
        connect(url)
    own_server.start()
    assert notes(url) == [1]


def test_a_read_only_server_refuses_writes_on_old_and_new_connections(own_server):
    url = own_server.create_database()
    commit(url, CREATE)
    with connect(url) as old:
        own_server.set_read_only(True)
        with pytest.raises(DBAPIError, match=r"read.only"):
            old.execute(text(INSERT))
        old.rollback()
        with pytest.raises(DBAPIError, match=r"read.only"):
            commit(url, INSERT)

        own_server.set_read_only(False)
        old.execute(text(INSERT))
        old.commit()
    assert notes(url) == [1]


def test_a_failover_refuses_writes_on_old_connections_only(own_server):
    url = own_server.create_database()
    commit(url, CREATE)
    with connect(url) as old:
        own_server.fail_over()
        with pytest.raises(DBAPIError, match=r"read.only"):
            old.execute(text(INSERT))
    commit(url, INSERT)
    assert notes(url) == [1]


def test_a_database_is_dropped_under_an_open_transaction(own_server):
    url = own_server.create_database()
    commit(url, CREATE)
    with connect(url) as lingering:
        lingering.execute(text(INSERT))
        own_server.drop_database(url)
        lingering.invalidate()
    with pytest.raises(DBAPIError, match=r"does not exist|Unknown database"):
        connect(url)


def test_pgbouncer_shares_a_server_connection_between_transactions(url, pgbouncer):
    pooled = pgbouncer(url)
    backends = set()
    with connect(pooled) as first, connect(pooled) as second:
        for conn in (first, second):
            backends.add(conn.scalar(text("SELECT pg_backend_pid()")))
            conn.commit()
    assert len(backends) == 1


@pytest.mark.only("postgresql")
@pytest.mark.usefixtures("own_server")  # Skips the test where there is no server to start.
def test_a_killed_test_process_leaves_no_server_behind():
    script = (
        "from tests.harness.servers import Server\n"
        "server = Server('postgresql'); server.start(); print(server.directory); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script], cwd=ROOT, text=True, **pipes) as child:
        directory = Path(child.stdout.readline().strip())
        started = psutil.Process(child.pid).children(recursive=True)
        child.kill()
    assert started
    wait_until(lambda: not directory.parent.exists())
    wait_until(lambda: not any(map(_alive, started)))


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("seconds", [600, -600])
def test_faketime_shifts_the_clock_of_a_child_that_can_still_wait(faketime, seconds):
    script = "import threading, time; time.sleep(.01); threading.Event().wait(.01)"
    command = [sys.executable, "-c", f"{script}; print(time.time())"]
    output = subprocess.check_output(command, env=faketime(seconds), timeout=20)
    assert float(output) - time.time() == pytest.approx(seconds, abs=30)


def test_waiting_returns_the_value_or_names_what_never_came():
    values = iter([None, 0, "done"])
    assert wait_until(lambda: next(values)) == "done"
    with pytest.raises(AssertionError, match=r"Still \[\] after 0.02 s: .*list\(values\)"):
        wait_until(lambda: list(values), timeout=0.02)
