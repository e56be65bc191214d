import asyncio
from contextvars import ContextVar
from datetime import date

import pytest

from firm_core.errors import ConfigurationError, UnstorableValue, WrongConnection
from firm_queue import Snooze
from tests.queue.states import states

on_one_database = pytest.mark.only("sqlite")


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
