"""Unusual jobs and errors, none of which may leave a job stuck or a worker wedged."""

import functools
import logging
import threading
import time

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from firm_core.migrations import include_name
from firm_queue import Interrupted
from tests.harness.waiting import wait_until


class ApiError(Exception):
    def __getattr__(self, name):
        return {}[name]


class Empty(Exception):
    def __len__(self):
        return 0


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    "error", [ApiError, lambda: SyntaxError("bad", ("f", 1, 1, b"bytes")), Empty]
)
def test_an_exception_that_misbehaves_still_fails_its_job(queue, error):
    @queue.job
    def plain():
        raise error()

    async def hidden():
        raise error()

    wrapped = queue.job(functools.wraps(hidden)(lambda: hidden()))
    jobs = [plain.enqueue(), wrapped.enqueue()]
    queue.drain()

    assert [queue.get(job).state for job in jobs] == ["failed", "failed"]
    assert "raise error()" in queue.get(jobs[0]).failures[0].traceback


@pytest.mark.only("postgresql")
def test_a_failure_is_kept_whole_in_a_database_whose_encoding_lacks_its_text(make_queue, url):
    latin = sa.make_url(url).set(database=sa.make_url(url).database + "_latin")
    admin = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with admin.connect() as conn:
        conn.exec_driver_sql(
            f"CREATE DATABASE {latin.database} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
        )
        try:
            queue = make_queue(latin)

            @queue.job
            def price():
                raise ValueError("in €")

            job = price.enqueue()
            queue.drain()
            assert queue.get(job).failures[0].message == "in €"
        finally:
            conn.exec_driver_sql(f"DROP DATABASE {latin.database} WITH (FORCE)")


@pytest.mark.only("sqlite")
def test_a_worker_whose_writes_keep_being_refused_makes_way_for_another(queue, engine):
    @queue.job
    def refused(): ...

    @queue.job
    def healthy():
        raise ValueError  # its outcome does not go to the table that refuses

    with engine.begin() as conn:
        conn.exec_driver_sql(
            "CREATE TRIGGER no BEFORE INSERT ON firm_queue_finished_executions "
            "BEGIN SELECT RAISE(ABORT, 'no'); END"
        )
    lost = threading.Event()
    queue.on("worker_lost")(lambda event: lost.set())
    refused.enqueue()

    with queue.running(heartbeat_interval=0.5, dead_after=2, shutdown_grace=1):
        assert lost.wait(30)
        job = healthy.enqueue()
        wait_until(lambda: queue.get(job).state == "failed", 60)


def test_a_worker_that_knows_a_name_but_not_its_queue_does_not_keep_it_waiting(make_queue):
    old, other = make_queue(), make_queue()
    other.job(lambda: None, name="new")
    job = old.by_name("new").using(queue="mail").enqueue()

    with other.running(queues="default"), old.running(queues="mail", unknown_job_timeout=0):
        wait_until(lambda: old.get(job).state == "failed", 30)

    assert old.get(job).failures[0].error.endswith("UnknownJob")


@pytest.mark.only("sqlite")
def test_interrupting_jobs_leaks_no_lock_of_ours_or_of_logging(queue, tmp_path):
    log = logging.Logger("busy")
    handler = logging.FileHandler(tmp_path / "log")
    log.addHandler(handler)
    began, interrupted = [], []

    @queue.job(queue="later")
    def child(): ...

    @queue.job
    def busy():
        began.append(True)
        try:
            while True:
                child.enqueue()
                log.warning("again")
                time.sleep(0.001)
        except Interrupted:
            interrupted.append(True)
            raise

    queue.enqueue_many(busy.prepare() for _ in range(4))
    with queue.running(queues="default", shutdown_grace=0):
        wait_until(lambda: len(began) == 4, 30)
    wait_until(lambda: len(interrupted) == 4, 30)

    assert handler.lock.acquire(blocking=False)
    handler.lock.release()
    handler.close()
    assert not queue._database._owned._turns.lock.locked()


def test_autogenerate_leaves_our_tables_alone_when_told_to(queue, engine):
    def proposed(**options):
        with engine.connect() as conn:
            return compare_metadata(MigrationContext.configure(conn, opts=options), sa.MetaData())

    assert proposed() != []
    assert proposed(include_name=include_name) == []
