"""A queue on an engine of the user's, or on a driver other than the default."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from firm_core.errors import ConfigurationError, MigrationNeeded
from firm_queue import Queue, Retry
from tests.harness.drivers import SYNC_DRIVERS, with_driver
from tests.queue.states import census

SETTINGS = {
    "sqlite": "SELECT * FROM pragma_busy_timeout, pragma_synchronous",
    "postgresql": "SELECT current_setting('enable_seqscan'), current_setting('lock_timeout')",
    "mysql": "SELECT @@autocommit, @@wait_timeout, @@innodb_lock_wait_timeout",
}


def check_every_operation(queue):
    ran = []
    job = queue.job(ran.append, name="größe🙂")
    failing = queue.job(lambda: 1 / 0, name="it's \\ failing", retry=Retry(2, backoff=0))
    job.enqueue(-1)
    queue.enqueue_many(job.using(labels="🙂").prepare(number) for number in range(100))
    failing.enqueue()
    queue.cancel(job.using(delay=60).enqueue(None))
    queue.pause("other")
    queue.drain(queues="default,other*")
    assert sorted(ran) == list(range(-1, 100))
    assert census(queue) == {"finished": 101, "failed": 1, "cancelled": 1}
    assert len(queue.jobs(name="größe🙂", label="🙂")) == 100
    assert (queue.retry_all(name=failing.name), queue.discard_all(state="ready")) == (1, 1)


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
@pytest.mark.parametrize("given", [sa.create_engine, lambda url: url], ids=["engine", "url"])
def test_every_operation_works_on_each_driver(make_queue, url, driver, given):
    check_every_operation(make_queue(given(with_driver(url, driver))))


@pytest.mark.only("mariadb")
def test_an_engine_may_name_mariadb_a_narrow_character_set_and_a_sql_mode(make_queue, url):
    url = sa.make_url(url).set(drivername="mariadb+pymysql", query={"charset": "latin1"})
    mode = {"sql_mode": "ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY"}
    check_every_operation(make_queue(sa.create_engine(url, connect_args=mode)))


@pytest.mark.parametrize("isolation", ["AUTOCOMMIT", "SERIALIZABLE"])
def test_the_engines_isolation_level_changes_nothing(make_queue, url, engine, isolation):
    queue = make_queue(sa.create_engine(url, isolation_level=isolation))
    check_every_operation(queue)
    with engine.begin() as conn:
        conn.exec_driver_sql("DROP TABLE firm_queue_scheduled_executions")
    with pytest.raises(MigrationNeeded):
        queue.by_name("half").using(delay=60).enqueue()
    with engine.connect() as conn:
        names = conn.exec_driver_sql("SELECT name FROM firm_queue_jobs").scalars().all()
    assert "half" not in names


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("pool", [sa.NullPool, sa.StaticPool, sa.SingletonThreadPool])
def test_the_engines_kind_of_pool_changes_nothing(make_queue, url, pool):
    check_every_operation(make_queue(sa.create_engine(url, poolclass=pool)))


def test_a_full_pool_starves_nothing_and_its_connection_is_left_as_it_was(make_queue, url):
    engine = sa.create_engine(url, pool_size=1, max_overflow=0, pool_timeout=0.1)
    with engine.connect() as conn:
        before = conn.exec_driver_sql(SETTINGS[engine.name]).all()
        driver_connection = conn.connection.dbapi_connection
        conn.rollback()
        queue = make_queue(engine)
        check_every_operation(queue)
    queue.close()
    with engine.connect() as conn:
        assert conn.connection.dbapi_connection is driver_connection
        assert conn.exec_driver_sql(SETTINGS[engine.name]).all() == before
    engine.dispose()


def test_no_more_connections_are_opened_than_pool_size(make_queue, engine):
    opened = []
    sa.event.listen(engine, "connect", lambda connection, record: opened.append(connection))
    job = make_queue(engine, pool_size=2).by_name("job")
    with ThreadPoolExecutor(10) as threads:
        assert len(set(threads.map(job.enqueue, range(50)))) == 50
    assert 1 <= len(opened) <= 2


@pytest.mark.only("postgresql")
def test_the_engines_connect_listeners_apply_so_the_tables_can_live_in_a_schema(make_queue, engine):
    with engine.begin() as conn:
        conn.exec_driver_sql("CREATE SCHEMA background")
    engine.dispose()

    @sa.event.listens_for(engine, "connect", insert=True)
    def use_schema(connection, record):
        connection.execute("SET search_path = background")
        connection.commit()

    queue = make_queue(engine.execution_options(logging_token="derived"))
    check_every_operation(queue)
    with engine.begin() as conn:
        queue.by_name("job").using(conn=conn).enqueue()
    assert census(queue)["ready"] == 1
    assert sa.inspect(engine).get_table_names("public") == []


@pytest.mark.parametrize("options", [{}, {"poolclass": sa.StaticPool}])
def test_an_in_memory_engine_is_refused(options):
    with pytest.raises(ConfigurationError, match=r"in-memory .* Use a file"):
        Queue(sa.create_engine("sqlite://", **options)).migrate()


def test_an_async_engine_is_refused_with_what_to_pass(tmp_path):
    engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path / 'test.db'}")
    with pytest.raises(ConfigurationError, match="pass the URL"):
        Queue(engine)
    with pytest.raises(ConfigurationError, match="Pass a URL"):
        Queue(engine.sync_engine)
