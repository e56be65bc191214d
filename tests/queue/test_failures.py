"""What happens to a job that raises."""

import asyncio
import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firm_queue import Retry, Snooze, current_job
from tests.queue.states import census, states, wait_for

on_one_database = pytest.mark.only("sqlite")
ERRORS = {error.__name__: error for error in (TimeoutError, OSError, KeyError, ValueError)}


def raise_named(name):
    raise ERRORS[name]


def test_without_a_retry_rule_a_job_fails_once_and_keeps_its_traceback(queue):
    def parse_invoice():
        try:
            json.loads("{")
        except ValueError as error:
            raise json.JSONDecodeError("Größe 🙂\0\ud800 100%\\", "", 0) from error

    job = queue.job(parse_invoice).enqueue()
    assert (queue.drain(), queue.drain()) == (1, 0)
    job = queue.get(job)
    (failure,) = job.failures
    assert (job.state, job.attempts, failure.attempt) == ("failed", 1, 1)
    assert failure.error == "json.decoder.JSONDecodeError"
    assert failure.message.startswith("Größe 🙂\\x00\\ud800 100%\\")
    assert "in parse_invoice" in failure.traceback
    assert "direct cause" in failure.traceback
    assert "firm_queue" not in failure.traceback
    assert job.enqueued_at <= failure.failed_at == job.since


def test_every_failed_attempt_is_kept_whether_or_not_a_later_one_succeeds(queue):
    @queue.job(retry=Retry(attempts=4, backoff=0))
    async def flaky(works_on):
        if (attempt := current_job().attempt) != works_on:
            raise ValueError(f"try {attempt}" if attempt > 1 else "")

    lucky, hopeless = flaky.enqueue(3), flaky.enqueue(5)
    assert queue.drain() == 7
    lucky, hopeless = queue.get(lucky), queue.get(hopeless)
    assert [(job.state, job.attempts) for job in (lucky, hopeless)] == [
        ("finished", 3),
        ("failed", 4),
    ]
    assert [(one.attempt, one.message) for one in lucky.failures] == [(1, ""), (2, "try 2")]
    assert [one.attempt for one in hopeless.failures] == [1, 2, 3, 4]


def test_the_type_of_the_exception_chooses_between_retry_discard_and_failure(queue):
    rules = [Retry(2, on=TimeoutError, backoff=0), Retry(3, on=(OSError, KeyError), backoff=0)]
    job = queue.job(raise_named, retry=rules, discard_on=LookupError)
    jobs = {name: job.enqueue(name) for name in ERRORS}
    queue.drain()
    jobs = {name: queue.get(one) for name, one in jobs.items()}
    assert {name: (one.state, len(one.failures)) for name, one in jobs.items()} == {
        "TimeoutError": ("failed", 2),
        "OSError": ("failed", 3),
        "KeyError": ("discarded", 1),
        "ValueError": ("failed", 1),
    }


def test_a_retry_waits_its_backoff_and_jobs_that_failed_together_spread_out(queue):
    job = queue.job(raise_named, retry=Retry(backoff=timedelta(minutes=10), jitter=0.5))
    queue.enqueue_many([job.using(queue="q", priority=3).prepare("OSError")] * 20)
    assert queue.drain() == 20
    jobs = queue.jobs()
    waits = [(one.due_at - one.failures[0].failed_at).total_seconds() for one in jobs]
    assert {(one.state, one.queue, one.priority) for one in jobs} == {("scheduled", "q", 3)}
    assert 300 <= min(waits) < max(waits) - 30 < max(waits) <= 600


def test_the_backoff_doubles_between_real_attempts(queue):
    job = queue.job(raise_named, retry=Retry(3, backoff=0.1, jitter=0)).enqueue("OSError")
    with queue.running(dispatch_interval=0.02):
        first, second, third = (one.failed_at for one in wait_for(queue, job, "failed").failures)
    assert second - first >= timedelta(seconds=0.1)
    assert third - second >= timedelta(seconds=0.2)


def test_the_backoff_doubles_up_to_its_cap():
    retry = Retry(backoff=2, max_backoff=timedelta(seconds=10))
    assert [retry.wait(n, chance=0) for n in (1, 2, 3, 4, 10**6)] == [2, 4, 8, 10, 10]


@given(st.integers(1, 10**9), st.floats(0, 1), st.floats(0, 1))
def test_jitter_never_takes_a_wait_past_the_cap_or_below_its_share(attempt, jitter, chance):
    retry = Retry(jitter=jitter)
    full = retry.wait(attempt, chance=0)
    assert full * (1 - jitter) <= retry.wait(attempt, chance=chance) <= full <= 3600


@on_one_database
def test_a_number_stands_for_that_many_attempts_with_the_default_backoff(queue):
    jobs = [queue.job(raise_named, name=str(n), retry=n).enqueue("OSError") for n in (1, 2)]
    queue.drain()
    assert states(queue, *jobs) == ["failed", "scheduled"]


def test_a_snooze_spends_no_attempt_and_leaves_no_failure(queue, ran):
    @queue.job(discard_on=Exception)
    def poll():
        ran.append(current_job().attempt)
        raise Snooze(0 if len(ran) < 4 else timedelta(hours=1))

    job = poll.enqueue()
    queue.drain()
    job = queue.get(job)
    assert ran == [1, 1, 1, 1]
    assert (job.state, job.attempts, job.failures) == ("scheduled", 0, ())
    assert job.due_at - job.since == timedelta(hours=1)


@on_one_database
def test_a_job_that_keeps_snoozing_goes_behind_the_others(queue, note, ran):
    @queue.job
    def wait_for_note():
        if not ran:
            raise Snooze(0)

    queue.enqueue_many([wait_for_note.prepare(), note.prepare()])
    queue.drain(threads=1)
    assert census(queue) == {"finished": 2}


@on_one_database
@pytest.mark.parametrize("is_async", [False, True])
def test_on_failure_is_called_once_after_the_last_attempt_is_recorded(queue, ran, is_async):
    def report(job, error):
        ran.append((job.id, job.args, job.attempt, type(error), queue.get(job.id).state))

    async def areport(job, error):
        report(job, error)

    job = queue.job(
        raise_named,
        retry=Retry(3, backoff=0),
        discard_on=KeyError,
        on_failure=areport if is_async else report,
    )
    failed, _ = job.enqueue("OSError"), job.enqueue("KeyError")
    queue.drain()
    assert ran == [(failed.id, ("OSError",), 3, OSError, "failed")]


@on_one_database
def test_an_on_failure_that_raises_is_reported_and_changes_nothing(make_queue):
    errors = []
    queue = make_queue(on_error=errors.append)
    job = queue.job(raise_named, on_failure=lambda job, error: 1 / 0)
    jobs = queue.enqueue_many([job.prepare("OSError")] * 2)
    queue.drain()
    assert [type(error) for error in errors] == [ZeroDivisionError] * 2
    assert [one.error for job in jobs for one in queue.get(job).failures] == ["OSError"] * 2


@on_one_database
def test_an_async_job_that_is_cancelled_from_within_fails_alone(queue):
    @queue.job
    async def sleep(cancelled):
        if cancelled:
            asyncio.current_task().cancel()
        await asyncio.sleep(0)

    jobs = [sleep.enqueue(True), sleep.enqueue(False)]
    queue.drain(concurrency=1)
    assert states(queue, *jobs) == ["failed", "finished"]


@on_one_database
def test_an_exception_that_cannot_be_printed_is_still_recorded(queue):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    @queue.job
    def job():
        raise Unprintable

    enqueued = job.enqueue()
    queue.drain()
    assert queue.get(enqueued).failures[0].error.endswith("Unprintable")


@on_one_database
def test_arguments_that_no_longer_fit_their_annotation_fail_the_job(queue, make_queue):
    @queue.job(name="job")
    def job(size: tuple[int, int]): ...

    enqueued = make_queue().by_name("job").enqueue([1, 2, 3])
    queue.drain()
    assert "length 2" in queue.get(enqueued).failures[0].message
