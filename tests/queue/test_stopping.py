"""Timeouts and cancellation of jobs on threads and tasks. For processes, see `tests/faults`."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest

from firm_core.errors import ConfigurationError
from firm_queue import JobCancelled, JobFailed, JobTimedOut, Limit, Retry, Snooze, current_job
from firm_queue.running import interrupt
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, states, wait_for


def spin(ran, key):
    ran.append(f"{key} started")
    try:
        while True:
            time.sleep(0.005)
    finally:
        ran.append(f"{key} cleaned up")


async def aspin(ran, key):
    ran.append(f"{key} started")
    try:
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(0.01)
        ran.append(f"{key} cleaned up")


@pytest.fixture(params=["def", "async def"])
def endless(request, ran):
    def function(key="job"):
        spin(ran, key)

    async def afunction(key="job"):
        await aspin(ran, key)

    return function if request.param == "def" else afunction


def test_a_timeout_stops_the_job_says_where_and_is_retried_like_any_error(queue, endless, ran):
    heard = []
    job = queue.job(
        endless,
        timeout=0.1,
        isolated=False,
        retry=Retry(2, on=TimeoutError, backoff=0),
        on_failure=lambda job, error: heard.append(type(error)),
    ).enqueue()
    assert queue.drain() == 2
    with pytest.raises(JobFailed, match=r"JobTimedOut: It ran past its timeout of 0\.1 s"):
        job.result()
    assert "spin" in queue.get(job).failures[1].traceback
    assert ran == ["job started", "job cleaned up"] * 2
    assert heard == [JobTimedOut]


def test_a_cancel_stops_that_job_alone_and_frees_its_limit_and_its_group(queue, endless, ran):
    events = []
    queue.on("job_cancelled")(lambda event: events.append(event.job.id))
    work = queue.job(endless, retry=Retry(5, backoff=0), limits=Limit(label="x", running=2))
    first, beside = work.using(group="g").enqueue("first"), work.enqueue("beside")
    with queue.running(shutdown_grace=0):
        wait_until(lambda: len(ran) == 2)
        later = work.using(group="g").enqueue("later")
        assert first.cancel()
        with pytest.raises(JobCancelled):
            first.result(30)
        wait_until(lambda: "later started" in ran)
        assert ran[2:] == ["first cleaned up", "later started"]
        assert states(queue, beside, later) == ["claimed", "claimed"]
    assert events == [first.id]
    assert queue.get(first).failures == ()


def test_a_thread_in_a_blocking_call_loses_its_slot_and_runs_no_further_line(queue, note, ran):
    threads = []

    @queue.job
    def stuck():
        threads.append(threading.current_thread())
        try:
            gate.hold()
            ran.append("went on")
        finally:
            ran.append("cleaned up")

    with queue.running(threads=1), Gate() as gate:
        job, after = stuck.enqueue(), note.enqueue("next")
        wait_until(lambda: gate.inside)
        job.cancel()
        after.result(30)
        assert states(queue, job) == ["cancelled"]
        gate.open()
        threads[0].join(30)
        note.enqueue("last").result(30)
    assert ran == ["next", "cleaned up", "last"]


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("is_async", [False, True])
def test_a_job_that_swallows_the_stop_is_stopped_again(queue, ran, monkeypatch, is_async):
    monkeypatch.setattr(interrupt, "_CLEAN_UP", 1.2)

    def stubborn():
        with suppress(BaseException):
            spin(ran, "first")
        spin(ran, "second")

    async def astubborn():
        with suppress(BaseException):
            await aspin(ran, "first")
        await aspin(ran, "second")

    job = queue.job(astubborn if is_async else stubborn, timeout=0.05, isolated=False).enqueue()
    with queue.running():
        assert wait_for(queue, job, "failed").failures[0].error.endswith("JobTimedOut")
        wait_until(lambda: "second cleaned up" in ran)


@pytest.mark.parametrize("ending", [Snooze(0), ValueError("retried")], ids=["snooze", "retry"])
def test_a_cancelled_job_does_not_come_back_by_a_retry_or_a_snooze(queue, ran, ending):
    @queue.job(retry=Retry(5, backoff=0))
    def quitter():
        ran.append(queue.cancel(current_job()))
        raise ending

    quitter.enqueue()
    queue.drain()
    assert (ran, census(queue)) == ([1], {"cancelled": 1})


def test_a_job_that_finishes_first_is_finished(queue):
    job = queue.job(lambda: queue.cancel(current_job()), name="quick").enqueue()
    queue.drain()
    assert job.result() == 1


@pytest.mark.only("sqlite")
def test_a_job_that_waits_for_a_result_can_be_stopped(queue, note):
    never, threads = note.using(delay=3600).enqueue(), []

    @queue.job(timeout=0.1, isolated=False)
    def waiter():
        threads.append(threading.current_thread())
        never.result()

    waiter.enqueue()
    queue.drain()
    assert census(queue) == {"failed": 1, "scheduled": 1}
    wait_until(lambda: not threads[0].is_alive())


@pytest.mark.only("sqlite")
def test_timeouts_at_the_very_end_of_jobs_never_hit_the_next_job(queue):
    edgy = queue.job(lambda: time.sleep(0.01), name="edgy", timeout=0.01, isolated=False)
    calm = queue.job(lambda: sum(range(20_000)) and None, name="calm")
    queue.enqueue_many(job.prepare() for _ in range(150) for job in (edgy, calm))
    assert queue.drain() == 300
    assert len(queue.jobs(name="calm", state="finished", limit=500)) == 150


@pytest.mark.only("sqlite")
def test_a_job_that_no_other_process_could_load_runs_on_a_thread_and_says_so(queue, ran, caplog):
    @queue.job(timeout=0.1)
    def local():
        spin(ran, "job")

    local.enqueue(), local.enqueue()
    queue.drain()
    assert census(queue) == {"failed": 2}
    assert caplog.text.count("runs on a thread") == 1


@pytest.mark.parametrize("options", [{"timeout": 0}, {"timeout": "soon"}, {"isolated": "maybe"}])
def test_a_bad_option_is_refused_where_the_job_is_defined(untouched, options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        untouched.job(print, name="job", **options)


@pytest.mark.only("sqlite")
def test_no_thread_outlives_a_worker_that_had_to_stop_a_job(queue, ran):
    before = set(threading.enumerate())
    queue.enqueue_many([queue.job(lambda: spin(ran, "job"), name="job").prepare()] * 3)
    with queue.running(shutdown_grace=0.3):
        wait_until(lambda: len(ran) == 3)
    wait_until(lambda: not [t for t in {*threading.enumerate()} - before if "job" in t.name])
