"""`conn=` with SQLAlchemy's connections and sessions, on every driver."""

import asyncio
import threading
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import (
    AsyncSession,
    async_scoped_session,
    async_sessionmaker,
    create_async_engine,
)
from sqlalchemy.orm import Session, registry, scoped_session, sessionmaker

from firm_core.errors import UnstorableValue, WrongConnection
from tests.harness.drivers import ASYNC_DRIVERS, SYNC_DRIVERS, with_driver
from tests.harness.waiting import wait_until
from tests.queue.states import census, wait_for

SERVERS = ("postgresql", "mariadb", "mysql")
TEXT = "Größe 🙂 100% '\\ :a $1 ?"

metadata = sa.MetaData()
orders = sa.Table("orders", metadata, sa.Column("id", sa.Integer, primary_key=True))


@registry(metadata=metadata).mapped
class Order:
    __table__ = orders


@pytest.fixture
def order_count(engine):
    metadata.create_all(engine)

    def count():
        with engine.connect() as conn:
            return conn.scalar(sa.select(sa.func.count()).select_from(orders))

    return count


@contextmanager
def nothing_ends_on(engine):
    ends = []
    listeners = {
        name: lambda *args, name=name: ends.append(name)
        for name in ("commit", "rollback", "checkin", "invalidate")
    }
    for name, listener in listeners.items():
        sa.event.listen(engine, name, listener)
    yield
    for name, listener in listeners.items():
        sa.event.remove(engine, name, listener)
    assert ends == []


def batch(note):
    later = note.using(delay=3600, labels="later")
    return [later.prepare(TEXT), *[note.using(labels="🙂").prepare(TEXT)] * 60]


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
def test_jobs_commit_and_roll_back_with_the_callers_rows(
    queue, url, note, ran, order_count, driver
):
    engine = sa.create_engine(with_driver(url, driver))
    forms = [engine.connect(), Session(engine), scoped_session(sessionmaker(engine))]
    for committed, conn in enumerate(forms):
        for end in (conn.rollback, conn.commit):
            with nothing_ends_on(engine):
                note.using(conn=conn, queue="größe🙂").enqueue(TEXT)
                conn.execute(orders.insert())
                queue.enqueue_many(batch(note), conn=conn)
            assert (order_count(), sum(queue.counts().values())) == (committed, 62 * committed)
            end()
        conn.close()
    engine.dispose()
    assert (order_count(), queue.drain()) == (3, 183)
    assert set(ran) == {TEXT}
    assert (len(queue.jobs(queue="größe🙂")), len(queue.jobs(label="🙂", limit=999))) == (3, 180)


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_jobs_commit_and_roll_back_with_an_async_callers_rows(
    queue, url, note, ran, order_count, driver
):
    async def main():
        engine = create_async_engine(with_driver(url, driver))
        scoped = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)
        for committed, conn in enumerate([await engine.connect(), AsyncSession(engine), scoped]):
            for end in (conn.rollback, conn.commit):
                with nothing_ends_on(engine.sync_engine):
                    await note.using(conn=conn, queue="größe🙂").aenqueue(TEXT)
                    await conn.execute(orders.insert())
                    await queue.aenqueue_many(batch(note), conn=conn)
                assert (order_count(), sum(queue.counts().values())) == (committed, 62 * committed)
                await end()
            with pytest.raises(WrongConnection, match="await the async twin"):
                note.using(conn=conn).enqueue()
            await conn.close()
        await engine.dispose()

    asyncio.run(main())
    assert (order_count(), queue.drain()) == (3, 183)
    assert set(ran) == {TEXT}
    assert (len(queue.jobs(queue="größe🙂")), len(queue.jobs(label="🙂", limit=999))) == (3, 180)


def test_an_async_enqueue_joins_a_sync_session_of_the_calling_thread(queue, engine, note):
    session = scoped_session(sessionmaker(engine))
    for end in (session.rollback, session.commit):
        asyncio.run(note.using(conn=session).aenqueue())
        assert census(queue) == {}
        end()
    session.remove()
    assert census(queue) == {"ready": 1}


@pytest.mark.only("sqlite")
def test_a_cancelled_async_enqueue_has_let_go_of_a_sync_connection(queue, engine, note):
    reached, go_on = threading.Event(), threading.Event()

    async def main(conn):
        task = asyncio.create_task(note.using(conn=conn).aenqueue())
        await asyncio.to_thread(reached.wait)
        task.cancel()
        done, _ = await asyncio.wait([task], timeout=0.05)
        go_on.set()
        await asyncio.wait([task])
        assert (done, task.cancelled()) == (set(), True)

    with engine.connect() as conn:
        sa.event.listen(conn, "after_cursor_execute", lambda *_: reached.set() or go_on.wait())
        asyncio.run(main(conn))
    assert census(queue) == {}


@pytest.mark.only("mariadb", "mysql")
def test_the_callers_character_set_and_sql_mode_change_no_value(queue, url, note, ran):
    unusual = {"charset": "latin1", "sql_mode": "ANSI,NO_BACKSLASH_ESCAPES"}
    with sa.create_engine(url, connect_args=unusual, poolclass=sa.NullPool).begin() as conn:
        for labels in ([], ["größe\\"]):
            note.using(conn=conn, queue="größe", labels=labels).enqueue(TEXT)
    assert (queue.drain(queues="größe"), len(queue.jobs(label="größe\\"))) == (2, 1)
    assert ran == [TEXT, TEXT]


def test_a_refused_argument_leaves_the_callers_transaction_usable(queue, engine, note, order_count):
    with engine.begin() as conn:
        conn.execute(orders.insert())
        with pytest.raises(UnstorableValue):
            queue.enqueue_many((note.prepare(value) for value in [1, object()]), conn=conn)
        note.using(conn=conn).using(priority=1).enqueue()
        assert census(queue) == {}
    assert (order_count(), census(queue)) == (1, {"ready": 1})


def test_a_connection_in_autocommit_makes_the_job_at_once(queue, engine, note):
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as conn:
        note.using(conn=conn).enqueue()
        queue.enqueue_many([note.prepare()], conn=conn)
        assert queue.drain() == 2


@pytest.mark.only("sqlite")
def test_a_sessions_pending_objects_are_not_flushed(queue, engine, note, order_count):
    with Session(engine) as session:
        session.add(order := Order())
        note.using(conn=session).enqueue()
        assert order in session.new


@pytest.mark.only("sqlite")
def test_a_session_without_a_default_engine_is_told_what_to_pass(queue, engine, note):
    with Session(binds={Order: engine}) as session:
        with pytest.raises(WrongConnection, match=r"session\.connection\(bind_arguments"):
            note.using(conn=session).enqueue()
        note.using(conn=session.connection(bind_arguments={"mapper": Order})).enqueue()
        session.commit()
    assert census(queue) == {"ready": 1}


@pytest.mark.only("sqlite")
def test_anything_else_as_conn_is_refused_with_the_choices(queue, url, engine, note):
    with engine.connect() as conn:
        for wrong in (engine, sessionmaker(engine), conn.connection.dbapi_connection, url, False):
            with pytest.raises(WrongConnection, match="takes a SQLAlchemy Connection, Session"):
                note.using(conn=wrong).enqueue()
    assert census(queue) == {}


@pytest.mark.only("sqlite")
def test_an_error_on_the_callers_connection_is_theirs_and_is_not_retried(queue, url, note):
    engine, inserts = sa.create_engine(url, connect_args={"timeout": 0}), []
    with engine.connect() as holder, engine.connect() as conn:
        holder.exec_driver_sql("BEGIN IMMEDIATE")
        sa.event.listen(
            conn, "before_cursor_execute", lambda _, __, sql, *rest: inserts.append(sql)
        )
        with nothing_ends_on(engine), pytest.raises(sa.exc.OperationalError, match="locked"):
            note.using(conn=conn).enqueue()
    engine.dispose()
    assert sum(sql.startswith("INSERT") for sql in inserts) == 1


@pytest.mark.only(*SERVERS)
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_a_long_transaction_holds_up_no_worker_caller_or_operator(make_queue, engine, isolation):
    errors = []
    queue = make_queue(timeout=3, retention=0, on_error=errors.append)
    job = queue.job(lambda fails=False: 1 / (not fails), name="job", labels="shared")
    engine = engine.execution_options(isolation_level=isolation)

    def enqueue_on(conn):
        queue.by_name("unknown").using(conn=conn, delay=3600).enqueue()
        queue.enqueue_many([job.prepare(), job.using(delay=0.001).prepare()], conn=conn)

    with engine.begin() as slow:
        enqueue_on(slow)
        with engine.begin() as quick:
            enqueue_on(quick)
        job.enqueue(fails=True)
        with queue.running():
            wait_until(lambda: census(queue) == {"scheduled": 1, "failed": 1})
            queue.pause()
            assert queue.retry_all(label="shared") == 1
            assert queue.cancel_all() == 2
            queue.resume()
            wait_until(lambda: census(queue) == {})
    assert errors == []
    assert queue.drain(retention=None) == 2


@pytest.mark.only(*SERVERS)
def test_a_job_that_commits_late_is_not_passed_over(queue, engine, note, ran):
    with queue.running():
        with engine.begin() as conn:
            first = note.using(conn=conn).enqueue("first")
            for job in queue.enqueue_many(note.prepare(number) for number in range(300))[-1:]:
                wait_for(queue, job, "finished")
            assert "first" not in ran
        wait_for(queue, first, "finished")
