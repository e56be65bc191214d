import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from firm_cache import ValueTooLarge
from firm_cache.model.coder import LARGEST_VALUE
from firm_cache.schema import entries
from firm_cache.store import lease
from firm_core.errors import ConfigurationError, UnstorableValue
from tests.cache.computing import held_fetch, never
from tests.harness.waiting import wait_until


@pytest.fixture
def leases(sql):
    return lambda: sql(sa.select(entries.c.leased_until).where(entries.c.lease.is_not(None)))


def test_of_many_threads_and_tasks_one_computes(make_cache):
    caches, computed = [make_cache(), make_cache()], []

    def compute():
        computed.append(1)
        time.sleep(0.1)
        return "value"

    async def tasks():
        calls = [caches[0].afetch("k", lambda: asyncio.to_thread(compute)) for _ in range(20)]
        return await asyncio.gather(*calls)

    with ThreadPoolExecutor(12) as threads:
        calls = [threads.submit(cache.fetch, "k", compute, ttl=60) for cache in caches * 6]
        assert [*asyncio.run(tasks()), *(call.result() for call in calls)] == ["value"] * 32
    assert computed == [1]


def test_a_computation_holds_no_connection_and_is_no_entry(make_cache):
    cache = make_cache(pool_size=1)
    with held_fetch(cache, "k", 1):
        cache.set("other", 2)
        assert (cache.get("k", "miss"), cache.trim(), cache.stats().entries) == ("miss", 0, 1)
    assert cache.get("k") == 1


CHANGES = {
    "invalidate": lambda cache, **conn: cache.invalidate("tag", **conn),
    "delete": lambda cache, **conn: cache.delete("k", **conn),
    "set": lambda cache, **conn: cache.set("k", "new", **conn),
}


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("was_there", [False, True])
def test_c3_a_value_computed_from_older_data_is_not_served_afterwards(
    cache, engine, was_there, joined
):
    for change in CHANGES.values():
        cache.clear()
        if was_there:
            cache.set("k", "expired", ttl=0, tags="tag")
        with held_fetch(cache, "k", "old", tags="tag", stale=60), engine.begin() as conn:
            change(cache, conn=conn if joined else None)
        assert cache.get("k") in (None, "new")
        assert cache.fetch("k", lambda: "new", stale=60) == "new"


def test_c3_clear_also_ends_what_is_being_computed(cache):
    with held_fetch(cache, "k", "old"):
        assert cache.clear() == 0
    assert cache.get("k") is None


def test_c3_a_waiter_does_not_get_the_value_that_an_invalidation_overtook(cache):
    with ThreadPoolExecutor(1) as threads, held_fetch(cache, "k", "old", tags="tag") as finish:
        cache.invalidate("tag")
        waiter = threads.submit(cache.fetch, "k", lambda: "new", tags="tag")
        finish()
        assert waiter.result() == "new"


def test_others_get_the_stale_value_while_one_computes(make_cache, pass_time):
    cache = make_cache(local_size="1MB")
    options = {"ttl": 10, "stale": 100}
    make_cache().fetch("k", lambda: "old", **options)
    pass_time(50)
    assert cache.trim() == 0
    with held_fetch(cache, "k", "new", **options):
        assert cache.fetch("k", never, **options) == "old"
        assert asyncio.run(cache.afetch("k", never, **options)) == "old"
        assert cache.get("k") is None
    assert cache.fetch("k", never, **options) == "new"


@pytest.mark.parametrize("end", ["too old", "past max_age", "invalidated"])
def test_the_stale_value_is_not_served_past_its_bounds(make_cache, pass_time, end):
    cache = make_cache(fetch_timeout=0.05, max_age=50 if end == "past max_age" else None)
    options = {"ttl": 10, "stale": 100, "tags": "tag"}
    cache.fetch("k", lambda: "old", **options)
    pass_time(111 if end == "too old" else 60)
    if end == "invalidated":
        cache.invalidate("tag")
    with held_fetch(cache, "k", "new", **options):
        assert cache.fetch("k", lambda: "own", **options) == "own"


def test_a_computation_that_hangs_is_passed_after_fetch_timeout(make_cache):
    cache = make_cache(fetch_timeout=0.1)
    with held_fetch(cache, "k", "late"):
        assert cache.fetch("k", lambda: "second") == cache.fetch("k", never) == "second"
    assert cache.get("k") == "second"


def test_a_slow_computation_keeps_its_lease_and_is_not_evicted(make_cache, leases):
    cache = make_cache(max_entries=1)
    with held_fetch(cache, "k", 1):
        first = leases()
        cache.set_many({"a": 1, "b": 2})
        assert cache.trim() == 1
        wait_until(lambda: leases() > first)
    assert (cache.get("k"), leases()) == (1, [])


def test_a_computation_that_raises_lets_the_next_caller_in(cache, leases, count_rows):
    with pytest.raises(ZeroDivisionError):
        cache.fetch("k", lambda: 1 / 0)
    with pytest.raises(UnstorableValue, match="would come back as a list"):
        cache.fetch("k", lambda: (1, 2))
    with pytest.raises(ConfigurationError, match="afetch"):
        cache.fetch("k", lambda: asyncio.sleep(0))
    assert leases() == []
    cache.trim()
    assert count_rows() == 0


def test_a_cancelled_computation_lets_the_next_caller_in(cache, leases):
    async def main():
        started = asyncio.Event()

        async def compute():
            started.set()
            await asyncio.sleep(60)

        task = asyncio.create_task(cache.afetch("k", compute))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    wait_until(lambda: leases() == [])


def test_a_call_that_is_cancelled_as_it_takes_the_lease_gives_it_back(cache, leases, monkeypatch):
    taken, go_on, take = threading.Event(), threading.Event(), lease.try_to_take

    def slowly(*arguments):
        take(*arguments)
        taken.set()
        go_on.wait()

    async def main():
        task = asyncio.create_task(cache.afetch("k", never))
        await asyncio.to_thread(taken.wait)
        task.cancel()
        await asyncio.wait([task])
        go_on.set()

    monkeypatch.setattr(lease, "try_to_take", slowly)
    asyncio.run(main())
    cache.close()
    assert leases() == []


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_a_locked_key_keeps_no_other_lease_from_being_renewed(cache, engine, leases):
    with held_fetch(cache, "a", 1), held_fetch(cache, "b", 1), engine.begin() as conn:
        cache.delete("a", conn=conn)
        first = max(leases())
        wait_until(lambda: max(leases()) > first)


def test_a_value_too_large_to_store_is_still_returned_and_is_reported(make_cache, errors):
    cache = make_cache(fetch_timeout=9999)
    big = bytes(LARGEST_VALUE + 1)
    assert cache.fetch("k", lambda: big) is big
    assert (type(errors.pop()), cache.get("k")) == (ValueTooLarge, None)
    with held_fetch(cache, "k", "late"):  # taking turns would only make the callers queue
        assert cache.fetch("k", lambda: "small") == cache.get("k") == "small"


def test_a_computation_that_fetches_its_own_key_does_not_wait_for_itself(make_cache):
    cache = make_cache(fetch_timeout=9999)
    assert cache.fetch("k", lambda: cache.fetch("k", lambda: 1) + 1) == 2


def test_ttl_counts_from_the_end_of_the_computation(cache, sql):
    cache.fetch("k", lambda: time.sleep(0.2), ttl=100, tags="tag")
    ((life,),) = sql(sa.select(entries.c.expires_at - entries.c.written_at))
    assert life >= 100_200_000
