"""A job's own writes, which commit with its completion."""

import asyncio
import time

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from firm_queue import Retry, Snooze, current_job
from firm_queue.schema import processes
from firm_queue.store import recover
from tests.harness.drivers import ASYNC_DRIVERS, SYNC_DRIVERS, with_driver
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, wait_for

effects = sa.Table("effects", sa.MetaData(), sa.Column("number", sa.Integer))
on_servers = pytest.mark.only("postgresql", "mariadb", "mysql")


@pytest.fixture
def rows(engine, sql):
    effects.create(engine)
    return lambda: sorted(number for (number,) in sql(effects.select()))


def write(conn, number=1):
    return conn.execute(effects.insert().values(number=number))


def define(queue, body, is_async, **options):
    """A job that calls `body` with the connection, inside its transaction."""

    def job(*args):
        with current_job().transaction() as conn:
            return body(conn, *args)

    async def ajob(*args):
        async with current_job().transaction() as conn:
            return await conn.run_sync(body, *args)

    return queue.job(ajob if is_async else job, name="job", **options)


@pytest.mark.parametrize("is_async", [False, True])
def test_writes_and_enqueues_roll_back_with_an_error_and_commit_once(
    queue, note, ran, rows, is_async
):
    def body(conn, number):
        conn.scalar(sa.select(sa.func.count()).select_from(effects))  # SQLite must not mind a read
        write(conn, number)
        note.using(conn=conn).enqueue(number)
        assert current_job().attempt == 2
        return number

    work = define(queue, body, is_async, retry=Retry(2, backoff=0))
    jobs = queue.enqueue_many(map(work.prepare, range(40)))
    assert queue.drain() == 120
    assert rows() == sorted(ran) == [job.result() for job in jobs] == list(range(40))


def test_the_async_connection_executes_and_works_as_conn(queue, note, ran, rows):
    @queue.job
    async def job():
        async with current_job().transaction() as conn:
            assert (await conn.execute(effects.insert(), [{"number": 1}, {"number": 2}])).rowcount
            await note.using(conn=conn).aenqueue(await conn.scalar(effects.select()))
            return sorted(await conn.scalars(effects.select()))

    enqueued = job.enqueue()
    asyncio.run(queue.adrain())
    assert enqueued.result() == rows() == [1, 2]
    assert len(ran) == 1


@pytest.mark.parametrize("ending", [ValueError("late"), Snooze(0)], ids=["error", "snooze"])
def test_nothing_after_the_commit_can_make_the_job_run_again(make_queue, rows, errors, ending):
    queue = make_queue(on_error=errors.append)

    @queue.job(retry=Retry(5, backoff=0))
    def job():
        with current_job().transaction() as conn:
            write(conn)
        assert queue.cancel(current_job()) == 0
        raise ending

    job.enqueue()
    assert queue.drain() == 1
    assert (rows(), census(queue)) == ([1], {"finished": 1})
    if isinstance(ending, ValueError):
        assert errors.pop() is ending


def test_a_cancel_that_comes_first_keeps_the_writes_from_committing(queue, rows):
    @queue.job
    def job():
        assert queue.cancel(current_job()) == 1
        with current_job().transaction() as conn:
            write(conn)

    job.enqueue()
    queue.drain()
    assert (rows(), census(queue)) == ([], {"cancelled": 1})


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_rolls_the_writes_back(queue, rows, is_async):
    def job():
        with current_job().transaction() as conn:
            write(conn)
            while True:
                time.sleep(0.01)

    async def ajob():
        async with current_job().transaction() as conn:
            await write(conn)
            await asyncio.sleep(600)

    queue.job(ajob if is_async else job, timeout=0.3, isolated=False).enqueue()
    queue.drain()
    assert (rows(), census(queue)) == ([], {"failed": 1})


@pytest.mark.parametrize("verb", ["commit", "rollback"])
def test_ending_the_transaction_by_hand_is_an_error_and_commits_nothing(queue, rows, verb):
    def body(conn):
        write(conn, 1)
        getattr(conn, verb)()
        write(conn, 2)

    job = define(queue, body, False).enqueue()
    queue.drain()
    assert "end this transaction yourself" in queue.get(job).failures[0].message
    assert rows() == []


@pytest.mark.only("sqlite")
def test_a_second_transaction_is_refused(make_queue, rows, errors):
    queue = make_queue(on_error=errors.append)

    @queue.job
    def job():
        for number in (1, 2):
            with current_job().transaction() as conn:
                write(conn, number)

    job.enqueue()
    queue.drain()
    assert (rows(), "use a cursor" in str(errors.pop())) == ([1], True)


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}], ids=["plain", "auto"])
def test_it_is_one_transaction_on_the_users_own_engine(make_queue, url, rows, driver, options):
    engine = sa.create_engine(with_driver(url, driver), **options)
    queue = make_queue(engine)

    def body(conn):
        assert conn.engine is engine
        with Session(conn) as session, session.begin():
            write(session, current_job().attempt)
        assert current_job().attempt == 2

    define(queue, body, False, retry=Retry(2, backoff=0)).enqueue()
    queue.drain()
    assert (rows(), census(queue)) == ([2], {"finished": 1})
    if engine.dialect.name == "mysql":
        with engine.connect() as conn:
            assert conn.scalar(sa.text("SELECT @@session.wait_timeout = @@global.wait_timeout"))
    engine.dispose()


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_a_session_of_the_jobs_own_can_finish_it(queue, url, rows, driver):
    @queue.job(retry=Retry(5, backoff=0))
    async def job():
        engine = create_async_engine(with_driver(url, driver), poolclass=sa.NullPool)
        async with AsyncSession(engine) as session, session.begin():
            await write(session, current_job().attempt)
            await current_job().afinish(conn=session)
            assert current_job().attempt == 2
        raise Snooze(0)

    job.enqueue()
    assert queue.drain() == 2
    assert (rows(), census(queue)) == ([2], {"finished": 1})


def presume_dead(queue):
    (worker,) = queue.workers()
    queue._database.write(lambda tx: recover.recover(tx, worker.id, "went silent", 3))


@on_servers
def test_a_worker_that_was_presumed_dead_cannot_commit(queue, rows, ran):
    def body(conn):
        ran.append(run := len(ran) + 1)
        write(conn, run)
        if run == 1:
            presume_dead(queue)

    job = define(queue, body, False).enqueue()
    with queue.running():
        wait_for(queue, job, "finished")
    assert rows() == [2]


def test_a_job_whose_worker_dies_after_the_commit_is_finished(queue, note, rows):
    @queue.job
    def job():
        with current_job().transaction() as conn:
            write(conn)
        presume_dead(queue)

    batch = queue.batch([job.prepare()])
    after = note.using(after=queue.jobs()[0]).enqueue()
    with queue.running():
        after.result(30)
        assert batch.wait(30).state == "finished"
    assert rows() == [1]


@on_servers
def test_recovery_passes_over_a_worker_whose_job_may_yet_commit(queue, engine, rows, sql):
    @queue.job
    def job():
        with engine.begin() as conn:
            write(conn)
            current_job().finish(conn=conn)
            gate.hold()

    def expired(tx):
        tx.script(f"UPDATE {processes.name} SET expires_at = 0")
        return recover.lock_expired(tx)

    enqueued = job.enqueue()
    with queue.running(), Gate() as gate:
        wait_until(lambda: gate.inside)
        assert queue._database.write(expired) == []
        gate.open()
        enqueued.result(30)
    assert rows() == [1]


@on_servers
@pytest.mark.parametrize("fault", ["lose_reply_to", "cut_before"])
def test_a_connection_that_breaks_at_the_commit_leaves_one_effect(
    make_queue, url, proxy, rows, fault
):
    relay = proxy(url)
    queue = make_queue(relay.url)
    define(queue, lambda conn: write(conn).rowcount, False, retry=Retry(2, backoff=0)).enqueue()
    getattr(relay, fault)(b"COMMIT", after=b"INSERT INTO effects")
    assert queue.drain() == (1 if fault == "lose_reply_to" else 2)
    assert (rows(), census(queue)) == ([1], {"finished": 1})


def test_it_works_behind_pgbouncer(make_queue, url, pgbouncer, rows):
    queue = make_queue(pgbouncer(url))
    work = define(queue, lambda conn, number: write(conn, number).rowcount, False)
    queue.enqueue_many(map(work.prepare, range(60)))
    queue.drain()
    assert (rows(), census(queue)) == (list(range(60)), {"finished": 60})


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("inner", ["finish", "transaction"])
def test_finishing_inside_the_transaction_is_an_error(queue, rows, inner):
    def body(conn):
        write(conn)
        current_job().finish(conn=conn) if inner == "finish" else current_job().transaction()

    job = define(queue, body, False).enqueue()
    assert queue.drain() == 1
    assert ("has one transaction()" in queue.get(job).failures[0].message, rows()) == (True, [])


@pytest.mark.only("sqlite", "mariadb", "mysql")
def test_a_transaction_that_the_database_has_rolled_back_does_not_finish_the_job(queue, rows):
    def body(conn):
        write(conn, 1)
        conn.exec_driver_sql("ROLLBACK")  # as a deadlock does, which the job has then caught
        write(conn, 2)

    job = define(queue, body, False).enqueue()
    queue.drain()
    assert ("was rolled back" in queue.get(job).failures[0].message, rows()) == (True, [])


@pytest.mark.only("mariadb", "mysql")
def test_a_statement_that_would_commit_is_refused(queue, rows):
    def body(conn):
        write(conn)
        conn.exec_driver_sql("CREATE TEMPORARY TABLE harmless (id INTEGER)")
        conn.exec_driver_sql("\n create TABLE other (id INTEGER)")

    job = define(queue, body, False).enqueue()
    queue.drain()
    assert ("create would commit" in queue.get(job).failures[0].message, rows()) == (True, [])


ENDLESS = {
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n",
    "postgresql": "SELECT pg_sleep(600)",
}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_ends_a_statement_and_frees_its_locks(queue, rows, sql, kind, is_async):
    def body(conn):
        conn.execute(effects.update().values(number=2))
        conn.exec_driver_sql(ENDLESS.get(kind, "SELECT SLEEP(600)"))

    write_behind = effects.update().values(number=effects.c.number + 10)
    sql(effects.insert().values(number=1))
    job = define(queue, body, is_async, timeout=1, isolated=False).enqueue()
    queue.drain()
    sql(write_behind)
    assert (rows(), queue.get(job).failures[0].error) == ([11], "firm_queue.errors.JobTimedOut")


@pytest.mark.only("sqlite", "postgresql")
def test_jobs_wait_for_as_long_as_others_hold_all_the_connections(make_queue, rows):
    queue = make_queue(pool_size=2)
    work = define(queue, lambda conn, n: (write(conn, n), time.sleep(0.3 + (n == 0)))[1], True)
    queue.enqueue_many(map(work.prepare, range(8)))
    queue.drain()
    assert rows() == list(range(8))
