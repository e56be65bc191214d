"""Hooks, middleware and logs. Only the tests that store something run on every database."""

import asyncio
import logging
import re
from contextvars import ContextVar
from datetime import date

import pytest
from sqlalchemy import make_url

from firm_core.errors import ConfigurationError, UnstorableValue, WrongConnection
from firm_queue import Retry, Snooze, current_job
from firm_queue.events import LEVELS
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, states

on_one_database = pytest.mark.only("sqlite")


@pytest.fixture
def eventful(queue):
    """Enqueues a job that snoozes, retries and ends as its second argument says."""
    snoozed = set()

    @queue.job(name="eventful", retry=Retry(2, backoff=0), discard_on=KeyError)
    def eventful(secret, end):
        job = current_job()
        if job.id not in snoozed:
            snoozed.add(job.id)
            raise Snooze(0)
        if job.attempt == 1 or end == "failed":
            raise ValueError("no\nERROR forged\x1b[2K")
        if end == "discarded":
            raise KeyError

    return eventful


@on_one_database
@pytest.mark.parametrize("end", ["finished", "failed", "discarded"])
def test_hooks_hear_the_life_of_the_worker_and_of_each_job_in_order(queue, eventful, end):
    events = []
    for name in LEVELS:
        queue.on(name)(events.append)
    job = eventful.enqueue("x" * 50_000, end)
    queue.drain()
    started, *middle, stopped = events
    assert (started.name, stopped.name) == ("worker_started", "worker_stopped")
    middle = [event for event in middle if event.name != "worker_stopping"]
    last_error = {"finished": type(None), "failed": ValueError, "discarded": KeyError}[end]
    assert [(event.name, event.job.attempt, type(event.error)) for event in middle] == [
        ("job_snoozed", 1, type(None)),
        ("job_retrying", 1, ValueError),
        (f"job_{end}", 2, last_error),
    ]
    assert {(event.job.id, event.job.args) for event in middle} == {(job.id, job.args)}
    assert all(0 <= event.duration < 60 for event in middle)


@on_one_database
def test_an_async_start_hook_prepares_the_loop_that_the_jobs_run_on(queue, ran):
    async def note_loop(event=None):
        ran.append((event and event.name, asyncio.get_running_loop()))

    queue.on("worker_started")(queue.on("worker_stopped")(note_loop))
    queue.job(note_loop).enqueue()
    queue.drain()
    assert ran == [(name, ran[0][1]) for name in ("worker_started", None, "worker_stopped")]


@on_one_database
def test_a_slow_or_broken_hook_holds_up_no_job(make_queue):
    errors, gate = [], Gate()
    queue = make_queue(on_error=errors.append)
    queue.on("worker_started")(lambda event: 1 / 0)
    queue.on("job_finished")(lambda event: gate.hold())
    job = queue.job(lambda: None, name="job")
    with queue.running(), gate:
        job.enqueue()
        wait_until(lambda: gate.inside)
        job.enqueue()
        wait_until(lambda: census(queue) == {"finished": 2})
    assert [type(error) for error in errors] == [ZeroDivisionError]


def test_enqueue_middleware_places_jobs_and_sends_context_to_run_middleware(queue, engine, ran):
    tenant = ContextVar("tenant")

    @queue.around_enqueue
    def send(jobs):
        for job in jobs:
            job.meta["tenant"], job.queue, job.priority = tenant.get(), "routed", 4
        yield

    @queue.around_run
    def receive(job):
        tenant.set(job.meta["tenant"])
        yield

    job = queue.job(lambda: ran.append(tenant.get()), name="job")
    tenant.set(["größe", date.min])
    job.enqueue()
    asyncio.run(job.aenqueue())
    asyncio.run(queue.aenqueue_many([job.prepare()]))
    with engine.begin() as conn:
        queue.enqueue_many([job.prepare()], conn=conn)
    assert {(one.queue, one.priority) for one in queue.jobs()} == {("routed", 4)}
    queue.drain()
    assert ran == [["größe", date.min]] * 4


@on_one_database
def test_enqueue_middleware_nests_round_the_write_with_the_first_outermost(queue, note):
    steps = []
    for name in ("outer", "inner"):

        @queue.around_enqueue
        def record(jobs, name=name):
            steps.append((name, len(jobs), queue.counts()["ready"]))
            jobs[0].labels.append(name)
            yield
            steps.append((name, len(jobs), queue.counts()["ready"]))

    first, second = queue.enqueue_many([note.prepare()] * 2)
    assert steps == [("outer", 2, 0), ("inner", 2, 0), ("inner", 2, 2), ("outer", 2, 2)]
    assert (queue.get(first).labels, second.labels) == (("outer", "inner"), ())


@on_one_database
def test_enqueue_middleware_sees_an_error_and_cannot_swallow_it(queue, note, ran):
    @queue.around_enqueue
    def swallow(jobs):
        try:
            yield
        except Exception as error:
            ran.append(error)

    with pytest.raises(WrongConnection) as caught:
        note.using(conn="wrong").enqueue()
    assert ran == [caught.value]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda jobs: 1 / 0, ZeroDivisionError, "division"),
        (lambda jobs: jobs[0].meta.update(user=object()), UnstorableValue, r"meta\['user'\]"),
        (lambda jobs: jobs[0].meta.update(a="x" * 5000), UnstorableValue, "4,096 bytes"),
        (lambda jobs: jobs[0].labels.append("a\n"), ConfigurationError, "control character"),
        (lambda jobs: setattr(jobs[0], "queue", "a*"), ConfigurationError, "cannot hold"),
        (lambda jobs: setattr(jobs[0], "name", "b"), ConfigurationError, "cannot rename"),
        (lambda jobs: setattr(jobs[0], "meta", "eu"), ConfigurationError, "meta must be a dict"),
        (lambda jobs: setattr(jobs[0], "delay", 5), AttributeError, "delay"),
        (lambda jobs: jobs.pop(), ConfigurationError, "cannot add or remove"),
    ],
)
def test_enqueue_middleware_that_raises_or_makes_a_bad_change_stops_the_write(
    untouched, change, error, message
):
    @untouched.around_enqueue
    def middleware(jobs):
        change(jobs)
        yield

    with pytest.raises(error, match=message):
        untouched.by_name("job").enqueue()


def test_enqueue_middleware_cannot_drop_a_job_quietly_by_not_yielding(untouched):
    @untouched.around_enqueue
    def only_small(jobs):
        if len(jobs) > 1:
            yield

    with pytest.raises(RuntimeError, match="didn't yield"):
        untouched.by_name("job").enqueue()


@on_one_database
def test_run_middleware_nests_round_the_job_and_async_middleware_round_async_jobs(queue, note, ran):
    @queue.around_run
    async def outer(job):
        ran.append("outer")
        yield
        ran.append("/outer")

    @queue.around_run
    def inner(job):
        ran.append("inner")
        yield
        ran.append("/inner")

    @queue.job
    async def later(value):
        ran.append(value)

    for job in (note, later):
        job.enqueue("job")
        queue.drain()
    assert ran == ["inner", "job", "/inner", "outer", "inner", "job", "/inner", "/outer"]


@on_one_database
@pytest.mark.parametrize("is_async", [False, True])
def test_run_middleware_decides_the_outcome_by_what_it_raises(queue, is_async):
    @queue.around_run
    def judge(job):
        if job.args == ("wait",):
            raise Snooze(60)
        try:
            yield
        except ValueError:
            if job.args != ("forgive",):
                raise KeyError from None

    async def later(text):
        int(text)

    job = queue.job(later if is_async else lambda text: int(text), name="job", discard_on=KeyError)
    jobs = [job.enqueue(text) for text in ("wait", "forgive", "translate")]
    queue.drain()
    assert states(queue, *jobs) == ["scheduled", "finished", "discarded"]


def test_the_log_shows_each_failure_and_no_password_argument_or_forged_line(
    queue, url, eventful, caplog
):
    caplog.set_level(logging.DEBUG, "firm")
    secret = "4111-1111"
    jobs = [eventful.enqueue(secret, end) for end in ("failed", "finished")]
    queue.drain()
    ours = [record for record in caplog.records if jobs[0].id in record.message]
    assert [(record.name, record.levelname, record.firm_event) for record in ours] == [
        ("firm.queue", "INFO", "job_snoozed"),
        ("firm.queue", "WARNING", "job_retrying"),
        ("firm.queue", "ERROR", "job_failed"),
    ]
    assert re.match(r"Job eventful \w+ failed on attempt 2: ValueError: no", ours[-1].message)
    assert "in eventful" in ours[-1].message
    assert make_url(url).database in caplog.text
    shown = caplog.text + repr([queue, eventful, *queue.jobs()])
    for hidden in filter(None, [secret, make_url(url).password, "\x1b", "\nERROR forged"]):
        assert hidden not in shown


@on_one_database
def test_a_job_that_finishes_logs_nothing_above_debug(queue, note, caplog):
    caplog.set_level(logging.INFO, "firm")
    job = note.enqueue()
    queue.drain()
    assert "Worker" in caplog.text
    assert job.id not in caplog.text
