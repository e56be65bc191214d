"""Tags, and writes that join the caller's transaction."""

import asyncio

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from firm_cache import Cache
from firm_cache.schema import entries, invalidations
from firm_cache.store import tags
from firm_core.errors import DatabaseUnavailable, WrongConnection
from tests.cache.computing import held_fetch
from tests.harness.django import django_connection
from tests.harness.drivers import ASYNC_DRIVERS, SYNC_DRIVERS, with_driver

SERVERS = ("postgresql", "mariadb", "mysql")
DAY = 86400
BINARY = bytes(range(256))
BEFORE = {"deleted": 1, "also deleted": 1, "tagged": 1, "set": 1}
AFTER = {"set": BINARY, "a": BINARY, "b": "🙂"}


def test_any_one_tag_ends_an_entry_and_later_writes_are_good(cache):
    cache.set("ab", 1, tags=["a", "b"])
    cache.set("b", 1, tags="b")
    cache.set("c", 1, tags=("c",))
    cache.set("none", 1)
    cache.invalidate("a")
    assert list(cache.get_many(["ab", "b", "c", "none"])) == ["b", "c", "none"]
    assert (cache.touch("ab"), cache.add("ab", 2, tags="a"), cache.get("ab")) == (False, True, 2)
    cache.invalidate("b", ["c", *map(str, range(600))], "a")
    assert list(cache.get_many(["ab", "b", "c", "none"])) == ["none"]


def test_a_write_without_tags_takes_the_old_ones_off(cache):
    cache.set("k", 1, tags="a")
    cache.set("k", 2)
    cache.invalidate("a")
    assert cache.get("k") == 2


def test_merging_and_pruning_invalidations_changes_no_answer(cache, pass_time, count_rows):
    cache.set("ended", 1, tags="a")
    for _ in range(20):
        cache.invalidate("a", "b")
    cache.trim()
    pass_time(2 * DAY)
    cache.set("good", 1, tags="a")
    cache.trim()
    assert (count_rows(invalidations), cache.get_many(["ended", "good"])) == (2, {"good": 1})

    cache.delete("ended")
    cache.trim()
    assert (count_rows(invalidations), cache.get("good")) == (0, 1)
    cache.invalidate("a")
    assert cache.get("good") is None


def test_an_invalidation_is_kept_while_a_fetch_from_before_it_computes(cache, sql, count_rows):
    with held_fetch(cache, "k", "old", tags="a"):
        cache.invalidate("a")
        cache.trim()
        for column in (entries.c.written_at, invalidations.c.merged_at):
            sql(column.table.update().values({column: column - 2 * DAY * 10**6}))
        cache.trim()
        assert count_rows(invalidations) == 1
    assert cache.get("k") is None


@pytest.mark.only(*SERVERS)
def test_an_invalidation_is_kept_for_an_entry_that_is_not_committed_yet(cache, engine, sql):
    with engine.begin() as conn:
        cache.set("k", "old", tags="a", conn=conn)
        cache.invalidate("a")
        cache.trim()
        sql(invalidations.update().values(merged_at=invalidations.c.merged_at - 3600 * 10**6))
        cache.trim()
    assert cache.get("k") is None


def test_the_invalidations_of_an_abandoned_namespace_go_too(make_cache, pass_time, count_rows):
    make_cache(namespace="old").invalidate(list("abc"))
    cache = make_cache()
    cache.trim()
    pass_time(2 * DAY)
    cache.trim()
    assert count_rows(invalidations) == 0


def test_an_entry_that_is_evicted_in_the_middle_of_a_read_does_not_come_back(
    make_cache, pass_time, monkeypatch
):
    cache, other = make_cache(), make_cache()
    cache.set("k", "old", tags="a")
    cache.invalidate("a")
    cache.trim()
    pass_time(2 * DAY)
    are_current = tags.are_current

    def overtaken(*arguments):
        other.clear()
        other.trim()
        return are_current(*arguments)

    monkeypatch.setattr(tags, "are_current", overtaken)
    assert cache.get("k") is None


def everything(cache):
    return cache.get_many([*BEFORE, *AFTER])


def prepare(cache):
    cache.set_many(BEFORE)
    cache.set("tagged", 1, tags="tag")


def change(cache, conn):
    assert cache.delete("deleted", conn=conn)
    assert cache.delete_many(["also deleted", "absent"], conn=conn) == 1
    cache.invalidate("tag", "new", conn=conn)
    cache.set("set", BINARY, conn=conn)
    cache.set_many({"a": BINARY, "b": "🙂"}, tags="new", ttl=60, conn=conn)


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
def test_writes_commit_and_roll_back_with_the_caller(cache, url, driver, count_rows):
    engine = sa.create_engine(with_driver(url, driver), poolclass=sa.NullPool)
    prepare(cache)
    with Session(engine) as session:
        for end, expected in [(session.rollback, BEFORE), (session.commit, AFTER)]:
            change(cache, session)
            assert everything(cache) == BEFORE
            end()
            assert everything(cache) == expected
    cache.trim()
    assert count_rows() == len(AFTER) + 1  # the tagged one waits for its turn


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_writes_commit_and_roll_back_with_an_async_caller(cache, url, driver):
    async def main():
        engine = create_async_engine(with_driver(url, driver), poolclass=sa.NullPool)
        async with AsyncSession(engine) as conn:
            for end, expected in [(conn.rollback, BEFORE), (conn.commit, AFTER)]:
                assert await cache.adelete("deleted", conn=conn)
                assert await cache.adelete_many(["also deleted", "absent"], conn=conn) == 1
                await cache.ainvalidate("tag", "new", conn=conn)
                await cache.aset("set", BINARY, conn=conn)
                await cache.aset_many({"a": BINARY, "b": "🙂"}, tags="new", ttl=60, conn=conn)
                assert everything(cache) == BEFORE
                await end()
                assert everything(cache) == expected
            with pytest.raises(WrongConnection, match="async twin"):
                cache.set("k", 1, conn=conn)

    prepare(cache)
    asyncio.run(main())


def test_writes_commit_and_roll_back_with_django(cache, url):
    from django.db import transaction

    prepare(cache)
    with django_connection(url) as connection:
        for rolls_back, expected in [(True, BEFORE), (False, AFTER)]:
            with transaction.atomic(using=connection.alias):
                change(cache, connection)
                transaction.set_rollback(rolls_back, using=connection.alias)
            assert everything(cache) == expected


def test_a_connection_to_another_database_is_refused(cache, other_url):
    elsewhere = sa.create_engine(other_url, poolclass=sa.NullPool)
    with elsewhere.begin() as conn, pytest.raises(WrongConnection, match="another database"):
        cache.invalidate("tag", conn=conn)


@pytest.mark.only("sqlite")
def test_the_first_use_of_a_new_file_may_be_in_the_callers_transaction(url, engine, errors):
    cache = Cache(url, on_error=errors.append)
    with engine.begin() as conn:
        conn.exec_driver_sql("CREATE TABLE orders (id)")
        conn.exec_driver_sql("INSERT INTO orders VALUES (1)")
        cache.set("k", 1, conn=conn)
    assert cache.get("k") == 1
    cache.close()


@pytest.mark.only(*SERVERS)
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_an_open_invalidation_holds_up_nobody_and_counts_when_it_commits(
    make_cache, engine, isolation
):
    cache = make_cache(max_entries=1)
    engine = engine.execution_options(isolation_level=isolation)
    with engine.begin() as slow:
        cache.invalidate("tag", conn=slow)
        cache.set("own", 1, conn=slow)
        with engine.begin() as quick:
            cache.invalidate("tag", conn=quick)
        cache.invalidate("tag")
        assert cache.fetch("k", lambda: "from old data", tags="tag") == cache.get("k")
        cache.trim()
        cache.invalidate("tag", conn=slow)
    assert cache.get("k") is None


@pytest.mark.parametrize("was_there", [False, True])
def test_c3_a_fetch_during_an_uncommitted_delete_does_not_store_the_old_data(
    make_cache, engine, errors, was_there
):
    cache = make_cache(read_timeout=1)
    if was_there:
        cache.set("k", "expired", ttl=0)
    with engine.begin() as conn:
        cache.delete("k", conn=conn)
        assert cache.fetch("k", lambda: "from old data") == "from old data"
    assert cache.fetch("k", lambda: "new") == "new"
    assert isinstance(errors.pop(), DatabaseUnavailable)
