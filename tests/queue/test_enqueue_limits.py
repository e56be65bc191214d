"""The limits that apply as a job is enqueued."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from firm_queue import FirmError, Limit, LimitReached, Rate
from firm_queue.schema import places, semaphores
from firm_queue.store import review
from tests.harness.drivers import ASYNC_DRIVERS, with_driver
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census


def limited(queue, *limits, name="work", function=lambda *args: None):
    return queue.job(function, name=name, limits=list(limits))


def is_accepted(enqueuer, *args):
    try:
        return bool(enqueuer.enqueue(*args))
    except LimitReached:
        return False


def test_waiting_leaves_out_the_running_jobs_and_total_counts_them(queue, sql):
    gate = Gate()
    waiting = limited(queue, Limit(waiting=2), name="waiting", function=gate.hold)
    total = limited(queue, Limit(total=2), name="total", function=gate.hold)
    for job in (waiting, total):
        assert [is_accepted(one) for one in (job, job.using(delay=60), job)] == [True, True, False]
    with queue.running(threads=2), gate:
        wait_until(lambda: gate.inside == 2)
        assert [is_accepted(job) for job in (waiting, waiting, total)] == [True, False, False]
    queue.drain()
    assert [is_accepted(total), is_accepted(total)] == [True, False]
    queue.cancel_all()
    sql(sa.update(semaphores).values(expires_at=0))
    queue._database.write(review.review)
    assert sql(sa.select(places)) == sql(sa.select(semaphores)) == []


def test_a_refusal_adds_nothing_and_leaves_the_callers_transaction_usable(queue, engine, note):
    work = limited(queue, Limit(label="mail", waiting=2))
    with engine.begin() as conn:
        work.using(conn=conn).enqueue()
        batch = [note.using(unique="u").prepare(), work.prepare(), work.prepare()]
        with pytest.raises(LimitReached, match="'mail' is at its limit: waiting is 2") as refusal:
            queue.enqueue_many(batch, conn=conn)
        queue.enqueue_many(batch[:2], conn=conn)
    assert (refusal.value.label, refusal.value.limit) == ("mail", "waiting")
    assert census(queue) == {"ready": 3}


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_limits_twins_and_groups_roll_back_with_an_async_caller(queue, url, driver):
    work = limited(queue, Limit(total=1, enqueue_rate=Rate(1, per=60)))

    async def main():
        engine = create_async_engine(with_driver(url, driver), poolclass=sa.NullPool)
        async with AsyncSession(engine) as session:
            tied = work.using(conn=session, unique="é", group="é", replace=True)
            for end in (session.rollback, session.commit):
                first, twin = await tied.aenqueue(1), await tied.using(delay=60).aenqueue(2)
                assert (twin.id, twin.args, twin.state) == (first.id, (2,), "scheduled")
                with pytest.raises(LimitReached):
                    await queue.aenqueue_many([work.prepare()], conn=session)
                await end()

    asyncio.run(main())
    assert (queue.drain(), census(queue)) == (0, {"scheduled": 1})


def test_an_enqueue_rate_slides_and_says_when_to_come_back(queue):
    work = limited(queue, Limit(enqueue_rate=Rate(2, per=1)))
    queue.enqueue_many([work.prepare()] * 2)
    with pytest.raises(LimitReached) as refusal:
        work.enqueue()
    assert 0 < refusal.value.retry_after <= 1.01
    time.sleep(refusal.value.retry_after + 0.002)
    assert is_accepted(work)


def test_a_debounce_cannot_take_its_twin_past_another_labels_limit(queue):
    work = limited(queue, Limit(lambda user: user, total=1), function=lambda user, page: None)
    debounced = work.using(unique="k", replace=True)
    assert debounced.enqueue(1, "a").id == debounced.enqueue(1, "b").id
    with pytest.raises(FirmError, match="part of unique="):
        debounced.enqueue(2, "c")
    assert ([job.args for job in queue.jobs()], is_accepted(work, 2, "d")) == ([(1, "b")], True)


def test_a_dropped_job_is_kept_as_discarded_with_the_reason(queue):
    work = limited(queue, Limit(waiting=1, drop=True))
    jobs = queue.enqueue_many([work.prepare(), work.using(unique="u", group="g").prepare()])
    assert [job.state for job in jobs] == ["ready", "discarded"]
    assert queue.get(jobs[1]).failures[0].error.endswith("LimitReached")
    assert queue.drain() == 1
    assert work.using(unique="u", group="g").enqueue().state == "ready"
    assert queue.drain() == 1


def test_l4_callers_who_first_use_labels_at_once_all_commit_and_pass_no_limit(queue, engine):
    """Each has read before, so on MySQL its snapshot does not show the others' jobs."""
    limits = [Limit(label, waiting=5) for label in (lambda a: a, lambda b: b)]
    work = limited(queue, *limits, function=lambda a, b: None)
    start = threading.Barrier(8)

    def enqueue(number):
        with engine.begin() as conn:
            conn.execute(sa.select(places)).all()
            start.wait()
            labels = "ab" if number % 2 else "ba"
            return sum(is_accepted(work.using(conn=conn), *labels) for _ in range(2))

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(enqueue, range(8))) == 5
    assert census(queue) == {"ready": 5}


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_an_open_transaction_holds_up_no_worker_and_no_other_label(make_queue, engine):
    queue = make_queue(timeout=3)
    work = limited(
        queue, Limit(lambda name: name, running=1, waiting=9), function=lambda name: None
    )
    queue.enqueue_many([work.using(group="g").prepare("a")] * 3)
    with engine.begin() as conn:
        work.using(conn=conn, group="g", unique="u").enqueue("a")
        work.using(group="g", unique="v").enqueue("b")
        assert queue.drain() == 4
    assert queue.drain() == 1


def test_a_lost_reply_to_the_commit_is_neither_a_refusal_nor_a_second_job(make_queue, url, proxy):
    queue = make_queue((relay := proxy(url)).url)
    work = limited(queue, Limit(waiting=1))
    relay.lose_reply_to(b"COMMIT")
    job = work.using(unique="u", group="g").enqueue()
    assert [one.id for one in queue.jobs()] == [job.id]
