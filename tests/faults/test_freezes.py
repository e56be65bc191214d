"""Workers that go silent without dying."""

import os
import signal
import time

import psutil
import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from tests.faults.fleet import QUICK, eventually, status_of
from tests.faults.ledger import once_each
from tests.faults.watching import counts, reached, registered, settled, started
from tests.harness.servers import RECIPES


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: status_of(pid) == psutil.STATUS_STOPPED)


def freeze_when(pid, condition):
    """Freeze the process at a moment at which `condition` holds."""

    def caught():
        freeze(pid)
        if condition():
            return True
        os.kill(pid, signal.SIGCONT)
        return False

    eventually(caught)


def holds_its_row(engine):
    """Whether the one worker is inside a transaction. On SQLite, that would stop every writer."""
    with engine.connect() as conn:
        if engine.dialect.name != "sqlite":
            return not conn.scalar(
                text("SELECT id FROM firm_queue_processes FOR UPDATE SKIP LOCKED")
            )
        conn.execute(text("PRAGMA busy_timeout = 0"))
        try:
            conn.execute(text("BEGIN IMMEDIATE"))
        except OperationalError:
            return True
        return False


@pytest.mark.parametrize("then_raise", [False, True], ids=["success", "failure"])
def test_the_late_outcome_of_a_worker_that_was_presumed_dead_is_refused(
    fleet, queue, ledger, then_raise
):
    """The job stays with its new owner, and is in one state only."""
    job = queue.by_name("freeze_process").enqueue("job", then_raise)
    sleeper = fleet.start("embedded", **QUICK)
    started(ledger, "job")
    fleet.start("embedded", **QUICK)
    started(ledger, "job", run=2)
    owner = queue.get(job).worker

    sleeper.send(signal.SIGCONT)
    eventually(lambda: "was presumed dead" in sleeper.log)
    registered(queue, 2)
    assert counts(queue) == {"claimed": 1}
    assert queue.get(job).worker == owner

    ledger.open_gate("job")
    job = reached(queue, job, "finished")
    assert (job.attempts, job.failures) == (1, ())
    assert counts(queue) == {"finished": 1}
    assert ledger.runs() == {"job": 2}


@pytest.mark.parametrize("mode", ["start", "embedded"])
def test_a_resumed_worker_stops_the_jobs_that_it_no_longer_owns(fleet, queue, engine, ledger, mode):
    """Its threads and tasks are interrupted, and then it serves as a new worker."""
    for name in ("held", "held_async"):
        queue.by_name(name).enqueue(name)
    sleeper = fleet.start(mode, queues="default,own", **QUICK)
    pid = started(ledger, "held").pid
    started(ledger, "held_async")
    freeze_when(pid, lambda: not holds_its_row(engine))
    fleet.start("embedded", queues="default", **QUICK)
    eventually(lambda: len(ledger.starts()) == 4)

    os.kill(pid, signal.SIGCONT)
    eventually(lambda: len(ledger.entries("interrupted")) == 2)
    assert {entry.pid for entry in ledger.entries("interrupted")} == {pid}
    eventually(lambda: "was presumed dead" in sleeper.log)
    queue.by_name("tiny").using(queue="own").enqueue("afterwards")
    for name in ("held", "held_async"):
        ledger.open_gate(name)
    settled(queue, finished=3)
    assert ledger.runs() == {"held": 2, "held_async": 2, "afterwards": 1}
    assert pid not in {entry.pid for entry in ledger.entries("end")}


@pytest.mark.only("sqlite", "postgresql")
def test_a_supervisor_replaces_a_child_that_is_presumed_dead(fleet, queue, engine, ledger):
    """A frozen process still exists, but must not keep the only place."""
    queue.by_name("held").enqueue("job")
    fleet.start(**QUICK)
    frozen = started(ledger, "job").pid
    freeze_when(frozen, lambda: not holds_its_row(engine))
    heir = started(ledger, "job", run=2).pid

    os.kill(frozen, signal.SIGCONT)
    eventually(lambda: status_of(frozen) == psutil.STATUS_DEAD)
    ledger.open_gate("job")
    settled(queue, finished=1)
    assert [worker.pid for worker in queue.workers()] == [heir]


@pytest.mark.only(*RECIPES)
def test_a_worker_that_is_frozen_inside_a_transaction_loses_its_locks(fleet, queue, engine, ledger):
    """Otherwise its own row, and the jobs that it was claiming, would be out of reach for ever."""
    queue.by_name("held").enqueue("job")
    sleeper = fleet.start("embedded", **QUICK)
    started(ledger, "job")
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.005) for n in range(2000))
    freeze_when(sleeper.pid, lambda: holds_its_row(engine))
    fleet.start("embedded", threads=20, **QUICK)
    started(ledger, "job", run=2)
    settled(queue, finished=2000, claimed=1)

    resumed_at = time.monotonic()
    sleeper.send(signal.SIGCONT)
    eventually(lambda: "was presumed dead" in sleeper.log)
    registered(queue, 2)
    assert counts(queue) == {"finished": 2000, "claimed": 1}
    # Each of its threads may have been just about to start a job. Those claimed ahead stay unrun.
    assert sum(start.at > resumed_at for start in ledger.starts()) < 5


@pytest.mark.slow
def test_a_job_that_holds_the_gil_past_dead_after_is_not_presumed_dead(fleet, queue, ledger):
    """That is so under a supervisor and embedded, on a URL and on an engine of the user's."""
    settings = {"heartbeat_interval": 0.5, "dead_after": 8}
    ways = {"a": ("start", False), "b": ("embedded", False), "c": ("embedded", True)}
    for name, (mode, own_engine) in ways.items():
        fleet.start(mode, queues=name, app={"own_engine": own_engine}, **settings)
    workers = registered(queue, 3)
    with queue.running(queues="elsewhere", **settings):
        for name in ways:
            queue.by_name("hold_gil").using(queue=name).enqueue(name, 12)
        settled(queue, finished=3)
    assert ledger.runs() == dict.fromkeys(ways, 1)
    assert all(ledger.entries("end", name)[0].at - ledger.starts(name)[0].at > 11 for name in ways)
    assert [worker.id for worker in queue.workers()] == [worker.id for worker in workers]
    assert fleet.complaints == []


@pytest.mark.slow
def test_a_job_that_takes_the_gil_in_a_busy_worker_is_not_presumed_dead(fleet, queue, ledger):
    """The worker is then likely to be inside a transaction, with its own row locked."""
    settings = {"heartbeat_interval": 0.5, "dead_after": 8}
    jobs = [queue.by_name("tiny").prepare(n) for n in range(4000)]
    jobs.insert(3000, queue.by_name("hold_gil").prepare("gil", 11))
    queue.enqueue_many(jobs)
    with queue.running(queues="elsewhere", **settings):
        worker = fleet.start("embedded", **settings)
        settled(queue, finished=4001)
    assert ledger.runs() == once_each([*range(4000), "gil"])
    assert "presumed dead" not in worker.log
