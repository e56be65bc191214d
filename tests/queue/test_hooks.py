"""What the queue tells the outside: hooks and logs."""

import asyncio
import logging
import re

import pydantic
import pytest
from sqlalchemy import make_url

from firm_queue import Retry, Snooze, current_job
from firm_queue.events import LEVELS
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census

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
def test_a_model_that_no_longer_fits_is_logged_without_its_values(queue, make_queue, caplog):
    class Card(pydantic.BaseModel):
        number: str
        expires: str

    @queue.job(name="charge")
    def charge(card: Card): ...

    make_queue().by_name("charge").enqueue({"number": "4111-1111"})
    queue.drain()
    assert "not a valid Card (expires: Field required)" in caplog.text
    assert "4111-1111" not in caplog.text


@on_one_database
def test_a_job_that_finishes_logs_nothing_above_debug(queue, note, caplog):
    caplog.set_level(logging.INFO, "firm")
    job = note.enqueue()
    queue.drain()
    assert "Worker" in caplog.text
    assert job.id not in caplog.text
