"""Workers that are killed, and jobs that kill them."""

import os
import signal
from time import monotonic

import pytest

from tests.faults.fleet import MODES, QUICK, eventually
from tests.faults.watching import reached, registered, settled, started


def test_a_killed_workers_job_runs_again_within_two_seconds(fleet, queue, ledger):
    """Its supervisor sees it die, so nobody waits for its heartbeat to run out."""
    fleet.start(processes=2)
    registered(queue, 2)
    job = queue.by_name("held").enqueue("job")
    first = started(ledger, "job")
    killed_at = monotonic()
    os.kill(first.pid, signal.SIGKILL)
    second = started(ledger, "job", run=2)
    assert second.at - killed_at < 2
    assert (queue.get(job).crashes, queue.get(job).attempts) == (1, 0)
    ledger.open_gate("job")
    assert reached(queue, job, "finished").failures == ()


def test_a_killed_worker_is_replaced_and_the_log_says_what_happened(fleet, queue, ledger):
    """With one process, the replacement is what runs the job again."""
    supervisor = fleet.start()
    queue.by_name("held").enqueue("job")
    first = started(ledger, "job")
    (dead,) = queue.workers()
    os.kill(first.pid, signal.SIGKILL)
    second = started(ledger, "job", run=2)
    assert [worker.pid for worker in queue.workers()] == [second.pid] != [first.pid]
    eventually(lambda: len(supervisor.complaints) == 2)
    death, recovery = supervisor.complaints
    assert f"Worker {dead.id} (pid {first.pid}) was killed by signal 9" in death
    assert f"Recovered 1 job from worker {dead.id}" in recovery


@pytest.mark.parametrize("mode", MODES)
def test_a_job_runs_again_after_its_whole_process_tree_is_killed(fleet, queue, ledger, mode):
    """The next run of the same command finds the silent worker, and says so."""
    job = queue.by_name("held").enqueue("job")
    doomed = fleet.start(mode, **QUICK)
    first = started(ledger, "job")
    doomed.kill_tree()
    ledger.open_gate("job")
    heir = fleet.start(mode, **QUICK)
    reached(queue, job, "finished")
    assert ledger.runs() == {"job": 2}
    eventually(lambda: "Recovered 1 job from" in heir.log)
    assert f"(pid {first.pid} on " in heir.log
    assert "stopped sending heartbeats" in heir.log


@pytest.mark.slow
@pytest.mark.only("sqlite", "postgresql")
def test_by_default_a_killed_trees_job_runs_again_within_40_seconds(fleet, queue, ledger):
    """That holds for each way of running workers."""
    for mode in MODES:
        queue.by_name("held").using(queue=mode).enqueue(mode)
    doomed = [fleet.start(mode, queues=mode) for mode in MODES]
    eventually(lambda: len(ledger.starts()) == len(MODES))
    killed_at = monotonic()
    for process in doomed:
        process.kill_tree()
    for mode in MODES:
        fleet.start(mode, queues=mode)
    waits = [started(ledger, mode, run=2).at - killed_at for mode in MODES]
    assert 20 < min(waits) <= max(waits) < 40


@pytest.mark.parametrize("processes", [1, 2])
def test_a_job_that_always_kills_its_worker_fails_alone_after_three_crashes(
    fleet, queue, ledger, processes
):
    """The jobs that were claimed beside it finish, with nothing held against them."""
    nap = queue.by_name("nap")
    queue.enqueue_many(nap.prepare(n, 0.2) for n in range(2))
    killer = queue.by_name("kill_process").enqueue("killer")
    queue.enqueue_many(nap.prepare(n, 0.2) for n in range(2, 12))
    supervisor = fleet.start(processes=processes)
    settled(queue, finished=12, failed=1)

    killer = queue.get(killer)
    assert (killer.state, killer.crashes, ledger.runs()["killer"]) == ("failed", 3, 3)
    (failure,) = killer.failures
    assert failure.error.endswith("WorkerCrashed")
    assert "crashed its worker 3 times" in failure.message
    eventually(lambda: f"Job kill_process {killer.id} failed" in supervisor.log)
    assert {(job.attempts, job.crashes, job.failures) for job in queue.jobs(name="nap")} == {
        (1, 0, ())
    }


def test_a_job_that_kills_the_whole_application_fails_after_three_crashes(fleet, queue, ledger):
    """With no supervisor to see the deaths, the count survives in the database."""
    killer = queue.by_name("kill_process").enqueue("killer")
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.2) for n in range(4))
    settings = {"heartbeat_interval": 0.5, "dead_after": 2.5}
    statuses = []
    while 0 not in statuses and len(statuses) < 5:
        statuses.append(fleet.start("drain", **settings).wait())
    assert statuses == [-signal.SIGKILL] * 3 + [0]
    settled(queue, finished=4, failed=1)
    assert "crashed its worker 3 times" in queue.get(killer).failures[0].message
