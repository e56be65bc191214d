"""Limits on running and on the rate of starts."""

import asyncio
import time
from functools import partial

import pytest
import sqlalchemy as sa

from firm_core import keys
from firm_queue import FirmError, Limit, Rate, current_job
from firm_queue.model.job import THREAD
from firm_queue.model.selection import EVERYTHING
from firm_queue.model.semaphore import Slots
from firm_queue.schema import claimed, semaphores
from firm_queue.store import find, review
from firm_queue.store.claim import Request, Want, claim
from firm_queue.store.semaphores import Semaphores
from tests.harness.effort import effort
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, wait_for

ONE = Limit(label="one", running=1)
HOUR = 3600


def test_a_label_is_shared_by_plain_and_async_jobs_and_holds_no_thread(queue, note, ran):
    limit, gate = Limit(label=lambda account: account and f"sync-{account}", running=2), Gate()

    @queue.job(limits=limit)
    def plain(account, full=False):
        gate.hold()

    @queue.job(limits=[limit], labels="own")
    async def awaited(*, account):
        await gate.ahold()

    jobs = queue.enqueue_many([plain.prepare(7), awaited.prepare(account=7)] * 3)
    with queue.running(threads=3), gate:
        wait_until(lambda: census(queue) == {"claimed": 2, "blocked": 4})
        wait_for(queue, note.enqueue("free"), "finished")
        (waiter, *_) = queue.jobs(state="blocked", name=awaited.name)
        assert (waiter.labels, waiter.attempts, waiter.failures) == (("own", "sync-7"), 0, ())
        assert "'sync-7' allows 2 running, and is held by" in waiter.blocked_by
        assert queue.queues()[0].counts["blocked"] == 4
        assert gate.most <= 2
        plain.enqueue(None)
        wait_until(lambda: gate.inside == 3)
    queue.drain()
    assert {(queue.get(job).state, queue.get(job).attempts) for job in jobs} == {("finished", 1)}


def test_the_longest_waiter_of_the_highest_priority_is_next(queue, note, ran):
    gate = Gate()

    @queue.job(limits=ONE)
    def work(name):
        ran.append(name)
        gate.hold()

    work.enqueue("holder")
    with queue.running(), gate:
        wait_until(lambda: ran)
        for name, priority in [("c", 1), ("a", 0), ("gone", 0), ("d", 1), ("b", 0)]:
            job = wait_for(
                queue, work.using(priority=priority, queue=name).enqueue(name), "blocked"
            )
            assert name != "gone" or queue.discard(job)
    queue.drain()
    assert ran == ["holder", "a", "b", "c", "d"]


def test_a_freed_thread_goes_to_the_waiter_before_newer_jobs(queue, note, ran):
    gate = Gate()
    work = queue.job(lambda name: (gate.hold(), ran.append(name)), name="work", limits=ONE)
    other = queue.job(lambda: wait_until(lambda: len(ran) == 3), name="other")
    queue.enqueue_many([work.prepare("holder"), work.prepare("waiter"), other.prepare()])
    with queue.running(threads=2), gate:
        wait_until(lambda: census(queue) == {"claimed": 2, "blocked": 1})
        note.enqueue("newer")
        gate.open()
        wait_until(lambda: len(ran) == 3)
    assert ran == ["holder", "waiter", "newer"]


def test_waiters_keep_their_order_when_no_worker_comes_for_a_while(queue, ran, monkeypatch):
    monkeypatch.setattr("firm_queue.model.semaphore.CALL", 1)
    gate = Gate()
    work = queue.job(lambda number: (ran.append(number), gate.hold()), name="work", limits=ONE)
    queue.enqueue_many(work.prepare(number) for number in range(9))
    with queue.running(), gate:
        wait_until(lambda: census(queue) == {"claimed": 1, "blocked": 8})
        queue.pause()
        gate.open()
        wait_until(lambda: census(queue) == {"finished": 1, "ready": 8})
    queue.resume()
    queue.drain(threads=1)
    assert ran == list(range(9))


def test_l4_jobs_with_two_labels_in_opposite_orders_all_run_in_their_order(queue, ran):
    limits = [Limit(lambda first: first, running=1), Limit(lambda second: second, running=1)]
    work = queue.job(lambda n, first, second: ran.append(n), name="work", limits=limits)
    queue.enqueue_many(work.prepare(n, *("ab" if n % 2 else "ba")) for n in range(20))
    queue.drain()
    assert ran == list(range(20))


def test_a_job_with_two_busy_labels_is_not_passed_for_ever(queue, ran):
    limits = [Limit(lambda first: first, running=1), Limit(lambda second: second, running=1)]

    @queue.job(limits=limits)
    def work(first, second):
        ran.append((first, second))
        time.sleep(0.02 if first else 0.031)

    singles = [work.prepare("a", None), work.prepare(None, "b")]
    queue.enqueue_many([*singles, work.prepare("a", "b"), *singles * 8])
    queue.drain()
    assert ran.index(("a", "b")) == 2


def test_jobs_that_differ_on_a_labels_numbers_each_go_by_their_own(queue, ran):
    hourly = Limit(label="one", running=1, rate=Rate(1, per=HOUR))
    free = queue.job(lambda: ran.append("free"), name="free", limits=ONE)
    paced = queue.job(lambda: ran.append("paced"), name="paced", limits=hourly)
    queue.enqueue_many(job.prepare() for job in (paced, free, free, paced, free, paced))
    queue.drain()
    assert ran == ["paced", "free", "free", "free"]


def test_waiters_in_a_paused_queue_do_not_keep_the_slot_from_others(queue, ran):
    gate = Gate()
    work = queue.job(lambda name: (gate.hold(), ran.append(name)), name="work", limits=ONE)
    work.enqueue("holder")
    with queue.running(), gate:
        wait_until(lambda: gate.inside)
        queue.enqueue_many(
            [*[work.using(queue="paused").prepare("paused")] * 3, work.prepare("live")]
        )
        wait_until(lambda: census(queue) == {"claimed": 1, "blocked": 4})
        queue.pause("paused")
    queue.drain()
    assert ran == ["holder", "live"]
    queue.resume("paused")
    assert queue.drain() == 3


def test_drain_keeps_to_a_rate_and_a_deploy_covers_the_jobs_already_queued(make_queue, ran):
    def release(*limits):
        queue = make_queue()
        queue.job(lambda: ran.append(current_job().labels), name="work", limits=list(limits))
        return queue

    bare = make_queue()
    bare.enqueue_many([bare.by_name("work").prepare()] * 9)
    strict = Limit(label="vendor", rate=Rate(2, per=HOUR))
    assert [release(strict).drain(), release(strict).drain()] == [2, 0]
    assert (ran, census(bare)) == ([("vendor",)] * 2, {"finished": 2, "blocked": 7})
    waiter, *others = bare.jobs(label="vendor", state="blocked")
    assert (len(others), waiter.labels) == (6, ("vendor",))
    assert waiter.blocked_by == "the label 'vendor' allows 2 starts in 3600 s"
    both = [Limit(label="vendor", rate=Rate(5, per=HOUR)), Limit(label="vendor", running=1)]
    assert [release(*both).drain(), release().drain()] == [3, 4]


def test_a_rate_counts_from_each_real_start(queue):
    starts = []

    @queue.job(limits=Limit(rate=Rate(3, per=0.4)))
    async def work():
        starts.append(time.monotonic())
        await asyncio.sleep(0.6)

    queue.enqueue_many([work.prepare()] * 7)
    with queue.running():
        wait_until(lambda: len(starts) == 7)
    assert min(later - at for at, later in zip(starts, starts[3:], strict=False)) >= 0.4


def test_a_slot_whose_claim_is_gone_is_freed_at_its_expiry(queue, sql, ran):
    gate = Gate()
    work = queue.job(lambda name: (ran.append(name), gate.hold()), name="work", limits=ONE)
    queue.enqueue_many([work.prepare("holder"), work.prepare("waiter")])
    with queue.running(), gate:
        wait_until(lambda: census(queue) == {"claimed": 1, "blocked": 1})
        sql(sa.update(semaphores).values(expires_at=0))
        wait_until(lambda: sql(sa.select(semaphores.c.expires_at)) != [(0,)])
        assert census(queue) == {"claimed": 1, "blocked": 1}
        sql(sa.delete(claimed))
        sql(sa.update(semaphores).values(expires_at=0))
        wait_until(lambda: ran == ["holder", "waiter"])
    sql(sa.update(semaphores).values(expires_at=0))
    queue._database.write(review.review)
    assert sql(sa.select(semaphores)) == []


@pytest.mark.only("sqlite")
def test_a_label_that_cannot_be_worked_out_fails_its_own_job_only(queue, make_queue):
    work = queue.job(lambda n: None, name="work", limits=Limit(lambda n: f"{1 / n}", running=1))
    with pytest.raises(ZeroDivisionError):
        work.enqueue(0)
    bad, good = (make_queue().by_name("work").enqueue(number) for number in (0, 1))
    queue.drain()
    assert queue.get(good).state == "finished"
    assert "labels of its limits" in queue.get(bad).failures[0].traceback


@pytest.mark.only("sqlite")
def test_a_labels_function_gets_the_arguments_however_they_were_passed(queue):
    def work(shop, account=3, *, full=False): ...

    for number, (label, expected) in enumerate(
        [
            (lambda account: account, "3"),
            (lambda account, shop: f"{shop}-{account}", "s-3"),
            (lambda full: f"{full}", "False"),
            (lambda a, b: f"{a}-{b}", "s-3"),
            (lambda *args, **kwargs: f"{args}{kwargs}", "('s', 3){'full': False}"),
            (lambda: "none", "none"),
            (..., "work6"),
        ]
    ):
        job = queue.job(work, name=f"work{number}", limits=Limit(label, running=1))
        calls = [job.prepare("s"), job.prepare("s", 3), job.prepare(account=3, shop="s")]
        assert {call.labels for call in calls} == {(expected,)}

    for label in (lambda tenant: tenant, lambda shop, **rest: rest["tenant"]):
        job = queue.job(lambda shop, **more: None, name=repr(label), limits=Limit(label, running=1))
        assert job.prepare("s", tenant=9).labels == ("9",)
    with pytest.raises(FirmError, match="Name some or all"):
        queue.job(work, limits=Limit(lambda account, other: 1, running=1))


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda job: Limit(label="a"), "needs one of running"),
        (lambda job: Limit(label="a", runing=1), "Did you mean 'running'"),
        (lambda job: Limit(label="a", running=0), "1 or more"),
        (lambda job: Limit(label="a", rate=10), "must be a Rate"),
        (lambda job: Limit(label="a\n", running=1), "control character"),
        (lambda job: Limit(label="a", running=1, drop=True), "goes with waiting"),
        (lambda job: Rate(10, per=0), "longer than zero"),
        (lambda job: job(limits=2), "must be a Limit"),
        (lambda job: job(limits=Limit(lambda user, shop: 1, running=1)), "Name some or all"),
        (lambda job: job(limits=Limit(lambda key: [key], running=1)).enqueue(1), "must be text"),
        (lambda job: job().using(replace=True), "goes with unique"),
        (lambda job: job().using(unique=True), "must be text"),
        (lambda job: job().using(group=""), "1 to 200"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(untouched, mistake, complaint):
    with pytest.raises(FirmError, match=complaint):
        mistake(partial(untouched.job, lambda key: None, name="work"))


def test_a_crowd_of_waiters_is_blocked_in_few_steps_and_then_costs_nothing(
    kind, queue, note, statements
):
    work = queue.job(lambda: None, name="work", limits=Limit("one", rate=Rate(1, per=HOUR)))
    queue.enqueue_many([*[work.prepare()] * 5000, note.prepare()])
    statements.clear()
    assert queue.drain(threads=1) == 2
    assert len(statements) < 1500
    note.enqueue()

    def claim_and_call(tx):
        claim(tx, find.survey(tx), keys.new_key(), Request([Want(EVERYTHING[0], THREAD, 5)], {}))
        review.outdated_rulebooks(tx)
        (held := Semaphores(tx)).lock({Slots.key("one"): None})
        held.held[Slots.key("one")].windows.clear()
        held.save()
        assert len(held.called) == 1

    def measure(tx):
        return effort(kind, tx, partial(claim_and_call, tx))

    if kind == "postgresql":
        with queue._database.connector.engine.connect() as conn:
            conn.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM")
    assert queue._database.write(measure) < 500
