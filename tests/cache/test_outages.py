"""C1, and other ways for the database to fail."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from firm_cache import Cache
from firm_core.errors import DatabaseUnavailable, MigrationNeeded
from tests.cache.computing import never
from tests.harness.waiting import wait_until

SERVERS = ("postgresql", "mariadb", "mysql")
BRIEF = {"read_timeout": 0.5, "timeout": 0.5}


@contextmanager
def within(seconds):
    """Far above what it should take, and far below the drivers' own timeouts."""
    started = time.monotonic()
    yield
    assert time.monotonic() - started < seconds


def warm(cache):
    """Under load, the brief timeouts may pass before the first connection has opened."""

    def works():
        try:
            cache.set("k", "stored")
        except DatabaseUnavailable:
            return False
        return cache.get("k")

    wait_until(works, timeout=30)


def reads_miss(cache, errors):
    errors.clear()
    with within(4):
        for _ in range(30):
            assert cache.get("k", "miss") == "miss"
        assert cache.get_many(["k"]) == {}
        assert cache.fetch("k", lambda: "computed") == "computed"
        assert asyncio.run(cache.afetch("k", lambda: asyncio.sleep(0, "computed"))) == "computed"
    assert [type(error) for error in errors] == [DatabaseUnavailable] * 33


def writes_raise(cache):
    for write in (
        lambda: cache.set("x", 1),
        lambda: cache.increment("x"),
        lambda: cache.delete("x"),
    ):
        with within(4), pytest.raises(DatabaseUnavailable):
            write()


def recovers(cache, errors):
    wait_until(lambda: cache.get("k") == "stored")
    errors.clear()


def test_c1_a_stopped_server_gives_misses_until_it_is_back(own_server, errors, caplog):
    cache = Cache(own_server.create_database(), on_error=errors.append, evict=False, **BRIEF)
    cache.migrate()
    warm(cache)
    own_server.stop()
    reads_miss(cache, errors)
    writes_raise(cache)
    with pytest.raises(DatabaseUnavailable):
        cache.invalidate("tag")
    assert caplog.text.count("The cache goes on without") == 1
    assert "throwaway-password" not in caplog.text
    own_server.start()
    recovers(cache, errors)
    cache.close()


def test_c1_a_server_that_stops_answering_costs_one_timeout(make_cache, url, proxy, errors):
    relay = proxy(url)
    cache = make_cache(relay.url, **BRIEF)
    warm(cache)
    with relay.frozen():
        reads_miss(cache, errors)
        assert "did not answer in 0.5 s" in str(errors[0])
        writes_raise(cache)
        reads_miss(newcomer := Cache(relay.url, on_error=errors.append, **BRIEF), errors)
    recovers(cache, errors)
    recovers(newcomer, errors)
    newcomer.close()


@pytest.mark.only(*SERVERS)
def test_c1_a_locked_table_gives_misses_until_it_is_free(make_cache, engine, kind, errors):
    cache = make_cache(**BRIEF)
    warm(cache)
    lock = "LOCK TABLE firm_cache_entries" + ("" if kind == "postgresql" else " WRITE")
    with engine.connect() as conn:
        conn.exec_driver_sql(lock)
        reads_miss(cache, errors)
        writes_raise(cache)
        conn.invalidate()
    recovers(cache, errors)


@pytest.mark.only("sqlite")
def test_c1_with_sqlites_write_lock_taken_reads_still_hit(make_cache, engine, errors):
    cache = make_cache(**BRIEF)
    warm(cache)
    with engine.connect() as conn:
        conn.exec_driver_sql("BEGIN EXCLUSIVE")
        with within(4):
            assert (cache.fetch("k", never), cache.fetch("cold", lambda: 1)) == ("stored", 1)
        assert "pass it as conn=" in str(errors.pop())
        writes_raise(cache)


@pytest.mark.only("sqlite")
def test_c1_a_sqlite_file_that_cannot_be_read_gives_misses(make_cache, engine, errors):
    cache = make_cache(**BRIEF)
    warm(cache)
    cache.close()
    with engine.connect() as conn:
        conn.exec_driver_sql("PRAGMA locking_mode = EXCLUSIVE")
        conn.exec_driver_sql("BEGIN EXCLUSIVE")
        reads_miss(cache, errors)
        writes_raise(cache)
        conn.invalidate()
    recovers(cache, errors)


def test_c1_a_table_that_vanishes_under_a_running_application_gives_misses(cache, engine, errors):
    cache.set("k", 1)
    with engine.begin() as conn:
        conn.exec_driver_sql("DROP TABLE firm_cache_entries")
    assert (cache.get("k"), cache.fetch("k", lambda: 2)) == (None, 2)
    assert [type(errors.pop()), type(errors.pop())] == [MigrationNeeded] * 2


def test_a_connection_that_died_while_idle_costs_no_miss(make_cache, url, proxy):
    relay = proxy(url)
    cache = make_cache(relay.url)
    cache.set("k", 1)
    for call in (cache.get, cache.increment, cache.touch):
        relay.cut()
        assert call("k")


def test_a_lost_reply_never_counts_twice_and_says_so(make_cache, url, proxy):
    relay = proxy(url)
    cache = make_cache(relay.url)
    cache.increment("n")
    relay.lose_reply_to(b"COMMIT", after=b"FOR UPDATE")
    with pytest.raises(DatabaseUnavailable, match="may have happened"):
        cache.increment("n")
    assert cache.get("n") == 2


def test_a_lease_whose_reply_was_lost_is_still_ours(make_cache, url, proxy):
    relay = proxy(url)
    cache = make_cache(relay.url, fetch_timeout=9999)
    relay.lose_reply_to(b"INSERT INTO firm_cache_entries")
    with within(4):
        assert cache.fetch("k", lambda: 1) == cache.get("k") == 1
    assert relay.fired.is_set()


def test_everything_works_behind_pgbouncer(make_cache, url, pgbouncer):
    cache = make_cache(pgbouncer(url), max_entries=3)
    for number in range(10):
        cache.set_many({"a": number, "b": bytes(20_000)}, tags="tag")
        assert cache.get("a") == cache.fetch(str(number), lambda number=number: number) == number
        assert cache.increment("n") == number + 1
        cache.invalidate("tag")
        assert cache.get_many(["a", "b"]) == {}
        cache.trim()


def test_a_write_that_timed_out_behind_pgbouncer_does_not_happen_later(
    make_cache, url, pgbouncer, engine
):
    cache = make_cache(pgbouncer(url), **BRIEF)
    warm(cache)
    with engine.begin() as conn:
        make_cache().set("k", "new", conn=conn)
        with pytest.raises(DatabaseUnavailable, match="stayed locked"):
            cache.set("k", "late")
    assert make_cache().touch("k")
    assert make_cache().get("k") == "new"


@pytest.mark.only(*SERVERS)
def test_writers_that_wait_for_one_key_leave_room_for_reads(make_cache, engine):
    cache = make_cache(read_timeout=5)
    cache.set_many({"hot": 0, "k": "stored"})
    with ThreadPoolExecutor(12) as threads, engine.begin() as conn:
        cache.delete("hot", conn=conn)
        calls = [threads.submit(cache.increment, "hot") for _ in range(12)]
        time.sleep(0.5)
        with within(2):
            assert cache.get("k") == "stored"
    assert sorted(call.result() for call in calls) == list(range(1, 13))


@pytest.mark.only("sqlite")
def test_async_calls_do_not_wait_out_a_lock_one_after_another(make_cache, engine, errors):
    cache = make_cache(**BRIEF)
    warm(cache)

    async def main():
        writes = asyncio.gather(*(cache.aset("x", 1) for _ in range(200)), return_exceptions=True)
        fetches = [cache.afetch(str(n), lambda: asyncio.sleep(0, 1)) for n in range(200)]
        assert await asyncio.gather(*fetches, cache.aget_many(["k"])) == [1] * 200 + [
            {"k": "stored"}
        ]
        assert {type(error) for error in await writes} == {DatabaseUnavailable}

    with engine.connect() as conn, within(8):  # in turns, it would take 25 s
        conn.exec_driver_sql("BEGIN IMMEDIATE")
        asyncio.run(main())
    errors.clear()
    assert cache.fetch("cold", lambda: 1) == cache.get("cold") == 1
