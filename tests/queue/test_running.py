"""`def` and `async def` jobs in one worker, through `drain` and `running`."""

import asyncio
import contextvars
import functools
import threading
from collections import Counter

import pytest

from firm_core.errors import ConfigurationError, DatabaseError
from firm_queue import current_job
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, states, wait_for

on_one_database = pytest.mark.only("sqlite")


def test_def_and_async_jobs_run_side_by_side_each_up_to_its_own_limit(queue):
    threads, tasks = Gate(), Gate()
    plain, later = queue.job(threads.hold, name="plain"), queue.job(tasks.ahold, name="later")
    queue.enqueue_many(job.prepare() for job in (plain, later) for _ in range(30))
    with queue.running(threads=3, concurrency=7), threads, tasks:
        wait_until(lambda: (threads.inside, tasks.inside) == (3, 7))
        assert census(queue) == {"ready": 50, "claimed": 10}
        tasks.open()
        wait_until(lambda: queue.counts()["finished"] == 30)
        assert threads.inside == 3
        threads.open()
        wait_until(lambda: census(queue) == {"finished": 60})
    assert (threads.most, tasks.most) == (3, 7)


def test_a_backlog_of_async_jobs_does_not_hold_up_a_def_job(queue, note):
    gate = Gate()
    queue.enqueue_many([queue.job(gate.ahold, name="later").prepare()] * 1500)
    with queue.running(concurrency=2), gate:
        wait_for(queue, note.using(priority=9).enqueue(), "finished")
        assert queue.counts()["finished"] == 1


@on_one_database
def test_async_jobs_share_one_long_lived_loop_that_def_jobs_are_not_on(queue):
    loops, threads = set(), {}

    @queue.job
    async def later():
        loops.add(asyncio.get_running_loop())
        threads["later"] = threading.get_ident()

    @queue.job
    def plain():
        threads["plain"] = asyncio.run(asyncio.sleep(0, threading.get_ident()))

    with queue.running():
        for job in (later, plain, later, later):
            wait_for(queue, job.enqueue(), "finished")
    assert len(loops) == 1
    assert len({threading.get_ident(), *threads.values()}) == 3


@on_one_database
def test_from_async_code_jobs_run_on_the_applications_own_loop(queue, ran):
    async def main():
        done = asyncio.Event()

        @queue.job
        async def later():
            ran.append(asyncio.get_running_loop())
            done.set()

        async with queue.running():
            await later.aenqueue()
            await done.wait()
        await later.aenqueue()
        assert await queue.adrain() == 1
        assert ran == [asyncio.get_running_loop()] * 2

    asyncio.run(main())


@on_one_database
def test_an_async_job_behind_a_plain_decorator_is_awaited(queue):
    async def later():
        await asyncio.sleep(0)
        raise KeyError(current_job().name)

    job = queue.job(functools.wraps(later)(lambda: later()), name="wrapped").enqueue()
    queue.drain()
    assert queue.get(job).failures[0].message == "'wrapped'"


@on_one_database
def test_a_job_knows_itself_and_inherits_no_context_from_the_one_before(queue, ran):
    tenant = contextvars.ContextVar("tenant", default=None)

    def look(*args, **kwargs):
        job = current_job()
        ran.append((job.id, job.queue, job.priority, job.labels, job.attempt, job.args, job.kwargs))
        assert tenant.get() is None
        tenant.set("left behind")

    async def alook(*args, **kwargs):
        look()

    tenant.set("the caller's")
    kinds = [queue.job(one, queue="q", priority=2, labels="x") for one in (look, alook)]
    jobs = [kind.enqueue(1, a=2) for kind in kinds * 2]
    queue.drain(threads=1, concurrency=1)
    assert sorted(ran) == [(job.id, "q", 2, ("x",), 1, (1,), {"a": 2}) for job in jobs]
    assert census(queue) == {"finished": 4}
    with pytest.raises(LookupError, match="only in a job"):
        current_job()


def test_drain_also_runs_the_jobs_that_jobs_enqueue(queue):
    @queue.job
    def count_down(number):
        if number:
            later.enqueue(number - 1)

    @queue.job
    async def later(number):
        await count_down.aenqueue(number)

    count_down.enqueue(4)
    assert queue.drain() == 9


def test_many_jobs_with_sizeable_arguments_are_claimed_whole(queue, note, ran):
    texts = ["\\" * size for size in (4000, 5900, 6100)] * 100
    queue.enqueue_many(map(note.prepare, texts))
    queue.drain()
    assert Counter(map(len, ran)) == Counter(map(len, texts))


@on_one_database
def test_drain_inside_a_job_is_an_error_and_not_a_hang(queue):
    job = queue.job(lambda: queue.drain(), name="job").enqueue()
    queue.drain()
    assert "inside a job" in queue.get(job).failures[0].message


@on_one_database
@pytest.mark.timeout(30)
def test_drain_raises_when_the_database_refuses_the_workers_writes(queue, note, engine):
    note.enqueue()
    with engine.begin() as conn:
        conn.exec_driver_sql("DROP TABLE firm_queue_finished_executions")
    with pytest.raises(DatabaseError, match="firm_queue_finished_executions"):
        queue.drain()


def test_a_claimed_job_names_its_worker_which_is_listed_while_it_runs(queue):
    gate = Gate()
    job = queue.job(gate.hold, name="job", queue="mail").enqueue()
    with queue.running(queues="mail:2;-mail"), gate:
        claimed = wait_for(queue, job, "claimed")
        (worker,) = queue.workers()
        assert (worker.id, worker.queues) == (claimed.worker, "mail:2;-mail")
    assert queue.workers() == []


@on_one_database
def test_leaving_running_waits_for_the_jobs_that_have_started_and_starts_no_more(queue):
    gate = Gate()
    queue.on("worker_stopping")(lambda event: gate.open())
    jobs = queue.enqueue_many([queue.job(gate.hold, name="job").prepare()] * 2)
    with queue.running(threads=1):
        wait_until(lambda: gate.inside)
    assert states(queue, *jobs) == ["finished", "ready"]


@on_one_database
def test_a_job_defined_after_the_worker_started_is_run(queue):
    with queue.running():
        wait_until(queue.workers)
        wait_for(queue, queue.job(lambda: None, name="late").enqueue(), "finished")


@on_one_database
def test_no_thread_outlives_a_drain_and_a_close_and_the_queue_still_works(queue, note):
    before = set(threading.enumerate())
    queue.job(asyncio.sleep, name="later").enqueue(0)
    queue.on("job_finished")(lambda event: None)
    asyncio.run(note.aenqueue())
    assert queue.drain() == 2
    queue.close()
    wait_until(lambda: set(threading.enumerate()) <= before)
    assert asyncio.run(queue.acounts())["finished"] == 2


@on_one_database
def test_the_same_roles_cannot_be_started_twice(queue):
    with queue.running() as running, pytest.raises(ConfigurationError, match="been started"):
        running.start()


def test_a_pool_of_one_connection_is_enough(make_queue):
    queue = make_queue(pool_size=1)
    inner = queue.job(lambda: None, name="inner")
    queue.enqueue_many([queue.job(lambda: inner.enqueue(), name="outer").prepare()] * 10)
    assert queue.drain() == 20
