import asyncio
import os

import pytest
from flask import Flask
from shop import Address, audit, cache, call_vendor, flaky, queue, ran, send

from firm_contrib.asgi import lifespan
from firm_contrib.flask import Firm
from firm_queue import Queue


@pytest.fixture
def firm_url():
    return os.environ.get("SHOP_TEST_URL")


@pytest.fixture(autouse=True)
def _starts_with_nothing(firm):
    ran.clear()
    assert (queue.jobs(), audit.history(), cache.get("key")) == ([], [], None)
    assert firm.broadcasts("orders") == []
    cache.set("key", 1, ttl=60)


def test_assertions_match_arguments_by_name(firm):
    send.enqueue(1)
    job = send.using(delay=5).enqueue(2, Address("Bath"))

    assert firm.assert_enqueued(send, order_id=2, to=Address("Bath")).id == job.id
    firm.assert_not_enqueued(send, 3)
    with pytest.raises(
        AssertionError, match=r"one shop.send\(3\), and found 0. Waiting:\n  shop.send\(1\)"
    ):
        firm.assert_enqueued(send, 3)
    with pytest.raises(AssertionError, match="found 2"):
        firm.assert_enqueued(send)
    with pytest.raises(AssertionError, match="Expected no job"):
        firm.assert_not_enqueued()


def test_a_drain_runs_what_is_due_and_time_moves_for_all(firm):
    first = send.enqueue(1)
    send.using(delay=3600).enqueue(2)

    assert (firm.drain(), first.result(timeout=0), cache.get("key")) == (1, 1, 1)
    firm.travel(hours=1)
    assert (firm.drain(), firm.broadcasts("orders"), cache.get("key")) == (1, [1, 2], None)
    assert audit.verify(audit.checkpoint()).ok


def test_a_drain_raises_the_jobs_error_and_retries_wait(firm):
    flaky.enqueue()
    with pytest.raises(TimeoutError, match="the vendor is slow"):
        firm.drain()
    assert firm.drain() == 0
    firm.travel(hours=1)
    assert firm.drain(raising=False) == 1
    firm.travel(hours=1)
    assert (firm.drain(), ran) == (2, [3])


def test_limits_apply(firm):
    queue.enqueue_many(call_vendor.prepare() for _ in range(3))
    assert firm.drain() == 2
    firm.travel(minutes=2)
    assert firm.drain() == 1


def test_a_schedule_ticks(firm):
    firm.travel(days=7)
    assert (firm.drain(), ran) == (1, ["report"])


def test_an_async_test_moves_the_time_for_delays_schedules_and_expiry(firm):
    async def test():
        await send.using(delay=7 * 86400 + 60).aenqueue(1)
        await firm.atravel(days=7)
        assert (await firm.adrain(), ran, await cache.aget("key")) == (1, ["report"], None)
        await firm.atravel(60)
        await firm.adrain()
        assert 1 in ran

    asyncio.run(test())


def test_batches_and_dependencies_go_to_their_end(firm):
    queue.batch([send.prepare(1), send.prepare(2)], on_success=send.prepare(3))
    assert (firm.drain(), ran) == (3, [1, 2, 3])
    send.using(after=send.using(priority=9).enqueue(4)).enqueue(5)
    assert (firm.drain(), ran[3:]) == (2, [4, 5])


def test_an_async_test_drains_on_its_own_loop_and_a_new_queue_follows(firm):
    made = Queue()

    @made.job
    async def where():
        return id(asyncio.get_running_loop())

    async def test():
        job = await where.using(queue="own").aenqueue()
        await firm.adrain()
        assert await job.aresult(timeout=0) == id(asyncio.get_running_loop())

    asyncio.run(test())


def test_no_framework_takes_the_jobs_or_the_objects_away(firm):
    web = Flask(__name__)
    web.config["FIRM_DATABASE_URL"] = "sqlite:///production.db"
    Firm(made := Queue(), app=web)
    made.by_name(send.name).enqueue(1)

    async def serve():
        async with lifespan(queue, workers=True)(None):
            assert await queue.aworkers() == []

    asyncio.run(serve())
    assert firm.drain() == 1
