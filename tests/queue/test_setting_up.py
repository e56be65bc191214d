"""Choosing a database and settings, and the errors when the database is not fit for use."""

import asyncio
import logging
import socket
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

import firm_queue
from firm_core.errors import (
    ConfigurationError,
    DatabaseUnavailable,
    MigrationNeeded,
    UnsupportedServer,
)
from firm_queue import Queue
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census

SERVERS = ("postgresql", "mariadb", "mysql")


@pytest.fixture
def closed_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def every_way_in(queue):
    job = queue.by_name("job")
    return [
        job.enqueue,
        lambda: asyncio.run(job.aenqueue()),
        lambda: queue.enqueue_many([job.prepare()]),
        queue.counts,
        queue.pause,
        queue.drain,
    ]


def test_every_public_name_can_be_imported():
    names = [name for name in dir(firm_queue) if name[0].isupper()]
    assert len(names) > 30
    assert [getattr(firm_queue, name).__name__ for name in names] == names


def test_the_defaults_are_the_documented_ones(untouched):
    settings = untouched.settings
    assert (settings.heartbeat_interval, settings.dead_after, settings.crash_limit) == (5, 30, 3)
    assert (settings.shutdown_grace, settings.retention) == (25, 24 * 3600)


def test_the_database_comes_from_code_then_each_variable_then_the_default(
    monkeypatch, tmp_path, caplog
):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "firm")

    def choice(*database):
        caplog.clear()
        with closing(Queue(*database)) as queue:
            queue.counts()
            queue.counts()
        (message,) = caplog.messages
        return message.rpartition("/")[2]

    assert choice() == "firm.db (from default)"
    monkeypatch.setenv("DATABASE_URL", "sqlite:///host.db")
    assert choice() == "host.db (from DATABASE_URL)"
    monkeypatch.setenv("FIRM_DATABASE_URL", "sqlite:///ours.db")
    assert choice() == "ours.db (from FIRM_DATABASE_URL)"
    assert choice("sqlite:///code.db") == "code.db (from code)"
    assert len(list(tmp_path.glob("*.db"))) == 4


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("to_running", "variable", "expected"), [({}, "", 2), ({"threads": 3}, "", 3), ({}, "4", 4)]
)
def test_a_worker_takes_its_settings_from_a_variable_then_running_then_the_queue(
    make_queue, monkeypatch, to_running, variable, expected
):
    queue, gate = make_queue(threads=2), Gate()
    queue.enqueue_many([queue.job(gate.hold, name="job").prepare()] * 9)
    monkeypatch.setenv("FIRM_QUEUE_THREADS", variable)
    with queue.running(**to_running), gate:
        wait_until(lambda: gate.inside)
        assert census(queue)["claimed"] == expected


def test_a_duration_is_a_timedelta_or_seconds_or_text_with_a_unit(monkeypatch):
    monkeypatch.setenv("FIRM_QUEUE_RETENTION", "2h")
    settings = Queue(dead_after=timedelta(minutes=1), shutdown_grace=1.5).settings
    assert (settings.retention, settings.dead_after, settings.shutdown_grace) == (7200, 60, 1.5)


def test_a_death_threshold_that_one_late_heartbeat_would_pass_is_refused():
    with pytest.raises(ConfigurationError, match=r"dead_after \(10 s\) must be at least three"):
        Queue(dead_after=10)


def test_a_mistyped_variable_is_reported_at_the_start(monkeypatch, caplog):
    monkeypatch.setenv("FIRM_QUEUE_THREDS", "3")
    Queue()
    assert caplog.messages == [
        "Unknown variable 'FIRM_QUEUE_THREDS'. Did you mean 'FIRM_QUEUE_THREADS'?"
    ]


def test_the_pool_has_room_for_every_thread_unless_its_size_is_given():
    def connections(**settings):
        return Queue(**settings).settings.connections(working=True)

    assert connections(threads=50) > 50
    assert connections(queues="a:20;b:30") == connections(threads=50)
    assert connections(threads=50, pool_size=3) == 3


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_defining_and_preparing_jobs_opens_no_connection(scheme):
    with socket.create_server(("127.0.0.1", 0)) as server:
        queue = Queue(f"{scheme}://app@127.0.0.1:{server.getsockname()[1]}/shop")
        queue.job(lambda: None, name="job").using(delay=1).prepare()
        queue.running()
        queue.close()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("url", ["", "shop", "redis://:hunter2@127.0.0.1/0", "sqlite://", 5])
def test_a_bad_url_is_refused_by_the_constructor_without_its_password(url):
    with pytest.raises(ConfigurationError, match="database URL from code") as caught:
        Queue(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.timeout(30)
@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_an_unreachable_server_is_an_error_at_once_that_hides_the_password(scheme, closed_port):
    queue = Queue(f"{scheme}://app:hunter2@127.0.0.1:{closed_port}/shop", timeout=600)
    for call in [*every_way_in(queue), queue.migrate]:
        with pytest.raises(DatabaseUnavailable, match=f"{closed_port}/shop.* is running") as caught:
            call()
        assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.only(*SERVERS)
@pytest.mark.timeout(60)
@pytest.mark.parametrize("wrong", [{"password": "hunter2"}, {"database": "firm_no_such"}], ids=list)
def test_a_refused_login_is_an_error_at_once_in_the_servers_words(url, wrong):
    queue = Queue(sa.make_url(url).set(**wrong), timeout=600)
    with pytest.raises(DatabaseUnavailable, match=r"denied|failed|Unknown|not exist") as caught:
        queue.counts()
    assert "hunter2" not in str(caught.value)


def test_a_file_that_is_not_a_database_is_an_error_and_is_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text(text := "Not a database. " * 100)
    with pytest.raises(DatabaseUnavailable, match=r"notes\.txt.* not a database"):
        Queue(path).counts()
    assert path.read_text() == text


@pytest.mark.only("mariadb")
@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("10.5.27-MariaDB", r"MariaDB 10\.5\.27.* needs 10\.6"),
        ("5.7.19", r"MySQL 5\.7.* needs 8\.0"),
    ],
)
def test_a_server_that_is_too_old_is_refused_before_anything_is_written(
    own_server, version, message
):
    url = own_server.create_database()
    own_server.stop()
    own_server.options.append(f"--version={version}")
    own_server.start()
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    for queue in (Queue(url), Queue(engine)):
        for call in [queue.migrate, *every_way_in(queue)]:
            with pytest.raises(UnsupportedServer, match=message):
                call()
    assert sa.inspect(engine).get_table_names() == []


def test_a_sqlite_library_that_is_too_old_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with pytest.raises(UnsupportedServer, match=r"SQLite 3\.31\.1 is too old"):
        Queue(tmp_path / "test.db").counts()


def test_a_sqlite_file_that_we_open_migrates_itself(tmp_path):
    with closing(Queue(tmp_path / "new.db")) as queue:
        queue.job(lambda: None, name="job").enqueue()
        assert queue.drain() == 1


def test_anywhere_else_missing_tables_are_an_error_that_names_the_command(kind, url, engine):
    with closing(Queue(engine if kind == "sqlite" else url)) as queue, engine.connect() as conn:
        for call in [*every_way_in(queue), queue.by_name("job").using(conn=conn).enqueue]:
            with pytest.raises(MigrationNeeded, match="`firm migrate`"):
                call()
        assert sa.inspect(conn).get_table_names() == []
        conn.rollback()
        Queue(url).migrate()
        assert queue.by_name("job").enqueue().state == "ready"


def test_tables_that_vanish_later_give_the_same_advice(queue, note, engine):
    note.enqueue()
    with engine.begin() as conn:
        conn.exec_driver_sql("DROP TABLE firm_queue_ready_executions")
    with pytest.raises(MigrationNeeded, match="`firm migrate`"):
        note.enqueue()
    with engine.connect() as conn:
        assert conn.exec_driver_sql("SELECT count(*) FROM firm_queue_jobs").scalar() == 1
