"""Many processes on the same few rows."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.faults.fleet import eventually
from tests.faults.ledger import once_each
from tests.faults.watching import counts, registered, settled


def work_with_eight_processes(fleet, queue, ledger, **app):
    supervisor = fleet.start(processes=8, app=app)
    registered(queue, 8)
    kinds = [queue.by_name("tiny"), queue.by_name("tiny_async")]
    for first in range(0, 2000, 100):
        queue.enqueue_many(kinds[n % 2].prepare(n) for n in range(first, first + 100))
    settled(queue, finished=2000)
    assert supervisor.stop() == 0


def test_eight_processes_run_each_of_2000_jobs_once(fleet, queue, ledger):
    """No two claims overlap, and no contention shows in the log."""
    work_with_eight_processes(fleet, queue, ledger)
    assert ledger.runs() == once_each(range(2000))
    assert len({start.pid for start in ledger.starts()}) > 1
    assert fleet.complaints == []


@pytest.mark.only("sqlite")
def test_eight_processes_on_an_engine_of_the_users_run_each_job_once(fleet, queue, ledger):
    """A default SQLite engine would read outside the transaction, and claim a job twice."""
    work_with_eight_processes(fleet, queue, ledger, own_engine=True)
    assert ledger.runs() == once_each(range(2000))
    assert len({start.pid for start in ledger.starts()}) > 1
    assert fleet.complaints == []


def test_producers_and_workers_on_a_near_empty_queue_meet_no_deadlock(fleet, queue, ledger):
    """Locks on the gaps of an empty index are what make InnoDB deadlock."""
    fleet.start(processes=4)
    producers = [fleet.start("produce", name, 150) for name in "abcd"]
    registered(queue, 4)
    eventually(lambda: len(ledger.entries("producer")) == 4)
    ledger.open_gate("produce")
    assert [producer.wait() for producer in producers] == [0] * 4
    settled(queue, finished=600)
    assert ledger.runs() == once_each(f"{name}-{n}" for name in "abcd" for n in range(150))
    assert fleet.complaints == []


def test_three_dispatchers_dispatch_jobs_with_one_due_time_once_each(fleet, queue, ledger):
    """All three wake at that instant, and there are several batches to share."""
    for _ in range(3):
        fleet.start("embedded")
    registered(queue, 3)
    tiny = queue.by_name("tiny").using(at=datetime.now(UTC) + timedelta(seconds=2))
    jobs = queue.enqueue_many(tiny.prepare(n) for n in range(3500))
    assert len({(job.state, job.due_at) for job in jobs}) == 1
    settled(queue, finished=3500)
    assert ledger.runs() == once_each(range(3500))
    assert fleet.complaints == []


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("own_engine", [False, True])
def test_calls_wait_out_a_write_lock_that_is_held_for_two_seconds(
    fleet, make_queue, engine, ledger, own_engine
):
    """Writers wait and succeed, readers go on, and the roles have nothing to report."""
    queue = make_queue(engine) if own_engine else make_queue()
    tiny = queue.by_name("tiny")
    doomed = tiny.using(delay=600).enqueue("cancelled")
    fleet.start(processes=2, app={"own_engine": own_engine})
    registered(queue, 2)
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.05) for n in range(200))
    writes = [
        lambda: tiny.enqueue("single"),
        lambda: tiny.using(delay=0.1).enqueue("delayed"),
        lambda: queue.enqueue_many([tiny.prepare("bulk")]),
        lambda: queue.cancel(doomed),
        lambda: queue.pause("other"),
    ]
    with (
        ThreadPoolExecutor(len(writes)) as threads,
        closing(sqlite3.connect(engine.url.database, timeout=30)) as intruder,
    ):
        intruder.execute("BEGIN IMMEDIATE")
        calls = [threads.submit(write) for write in writes]
        time.sleep(2)
        assert sum(counts(queue).values()) == 201
        assert not any(call.done() for call in calls)
        intruder.rollback()
    assert [call.exception() for call in calls] == [None] * len(writes)
    settled(queue, finished=203, cancelled=1)
    assert ledger.runs() == once_each([*range(200), "single", "delayed", "bulk"])
    assert fleet.complaints == []
