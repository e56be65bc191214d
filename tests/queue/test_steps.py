"""Durable steps and cursors."""

import asyncio
import dataclasses
import time
from decimal import Decimal

import pytest
import sqlalchemy as sa

from firm_queue import Retry, Snooze, current_job
from tests.harness.waiting import wait_until
from tests.queue.states import census


@dataclasses.dataclass
class Charge:
    amount: Decimal


@pytest.mark.parametrize("is_async", [False, True])
def test_a_rerun_skips_saved_steps_and_gets_their_results(queue, ran, is_async):
    def charge(amount, *, name) -> Charge:
        ran.append(name)
        return Charge(amount)

    def ship():
        ran.append("ship")
        assert current_job().attempt == 2

    async def aship():
        ship()

    def order():
        job = current_job()
        paid = job.step("charge", charge, Decimal("9.90"), name="card")
        job.step("nothing", ran.append, "nothing")
        job.step("ship", ship)
        return paid == Charge(Decimal("9.90"))

    async def aorder():
        job = current_job()
        paid = await job.astep("charge", charge, Decimal("9.90"), name="card")
        await job.astep("nothing", ran.append, "nothing")
        await job.astep("ship", aship)
        return paid == Charge(Decimal("9.90"))

    job = queue.job(aorder if is_async else order, retry=Retry(2, backoff=0)).enqueue()
    queue.drain()
    assert job.result() is True
    assert ran == ["card", "nothing", "ship", "ship"]
    assert sorted(queue.get(job).steps) == ["charge", "nothing", "ship"]


def test_steps_belong_to_one_job_and_outlast_a_retry_by_hand(queue, ran):
    @queue.job
    def order(key):
        current_job().step("charge", ran.append, key)
        raise ValueError

    order.enqueue("a"), order.enqueue("b")
    queue.drain()
    queue.retry_all()
    assert queue.drain() == 2
    assert sorted(ran) == ["a", "b"]


async def _later(): ...


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda job: [job.step("each", int) for _ in range(2)], "already passed a step"),
        (lambda job: job.step("odd", object), "The result of the step 'odd' cannot be stored"),
        (lambda job: job.step("called", 7), "needs a function"),
        (lambda job: job.step("async", _later), "astep"),
        (lambda job: job.step("", int), "step name"),
        (lambda job: job.cursor("rows").advance((1, 2)), "The cursor 'rows' cannot be stored"),
        (lambda job: job.get_batch(), "neither a member nor a callback"),
        (lambda job: job.finish(conn=None), "needs the conn="),
    ],
)
def test_a_mistake_fails_the_job_and_says_why(queue, mistake, complaint):
    job = queue.job(lambda: mistake(current_job()), name="job").enqueue()
    queue.drain()
    assert complaint in queue.get(job).failures[0].message


@pytest.mark.parametrize("is_async", [False, True])
def test_a_long_job_hears_of_the_stop_and_goes_on_from_its_cursor(queue, ran, is_async):
    def is_done(number):
        ran.append(number)
        return len(workers) == 3 and len(ran) >= workers[-1] + 3

    def scan():
        cursor = current_job().cursor("rows", start=0)
        while not is_done(cursor.value):
            cursor.advance(cursor.value + 1)
            if current_job().stopping:
                raise Snooze(0)
            time.sleep(0.005)

    async def ascan():
        cursor = await current_job().acursor("rows", start=0)
        while not is_done(cursor.value):
            await cursor.aadvance(cursor.value + 1)
            if current_job().stopping:
                raise Snooze(0)
            await asyncio.sleep(0.005)

    job, workers = queue.job(ascan if is_async else scan).enqueue(), []
    for _ in range(3):
        workers.append(len(ran))
        with queue.running():
            wait_until(lambda: len(ran) >= workers[-1] + 3)
    assert ran == list(range(len(ran)))
    assert (queue.get(job).state, queue.get(job).attempts) == ("finished", 1)


def test_a_cursor_commits_or_rolls_back_with_the_jobs_own_rows(queue, engine, sql):
    sql(sa.text("CREATE TABLE copies (number INTEGER)"))
    broken = {2, 4}

    @queue.job(retry=Retry(3, backoff=0))
    def copy():
        cursor = current_job().cursor("rows", start=0)
        for number in range(cursor.value, 6):
            with engine.begin() as conn:
                conn.execute(sa.text(f"INSERT INTO copies VALUES ({number})"))
                cursor.advance(number + 1, conn=conn)
                if number in broken:
                    broken.remove(number)
                    raise ValueError

    copy.enqueue()
    assert queue.drain() == 3
    assert census(queue) == {"finished": 1}
    assert sorted(sql(sa.text("SELECT number FROM copies"))) == [(n,) for n in range(6)]


def test_a_cursors_value_goes_back_with_a_rollback(queue, engine):
    @queue.job
    def job():
        cursor, seen = current_job().cursor("rows", start=0), []
        with engine.connect() as conn:
            for end in (conn.rollback, conn.commit, conn.rollback):
                cursor.advance(cursor.value + 1, conn=conn)
                end()
                seen.append(cursor.value)
        return [*seen, asyncio.run(cursor.avalue())]

    enqueued = job.enqueue()
    queue.drain()
    assert enqueued.result() == [0, 1, 1, 1]


@pytest.mark.only("sqlite")
def test_a_step_that_cannot_be_saved_is_not_repeated_by_a_retry(queue):
    job = queue.job(
        lambda: current_job().step("charge", object), name="job", retry=Retry(backoff=0)
    )
    job.enqueue()
    assert (queue.drain(), census(queue)) == (1, {"failed": 1})
