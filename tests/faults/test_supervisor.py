"""The supervisor keeps its workers running, and leaves none behind."""

import os
import signal
from collections import Counter

import pytest

from tests.faults.fleet import eventually, is_alive
from tests.faults.ledger import once_each
from tests.faults.watching import counts, reached, registered, settled, started

pytestmark = pytest.mark.only("sqlite", "postgresql")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda one: one.name)
def test_a_child_that_ends_is_replaced_and_its_sibling_is_left_alone(fleet, queue, number):
    """Only an end that the child did not choose is logged as a death."""
    supervisor = fleet.start(processes=2)
    doomed, sibling = registered(queue, 2)
    os.kill(doomed.pid, number)
    eventually(lambda: doomed.id not in [worker.id for worker in queue.workers()])
    assert sibling.id in [worker.id for worker in registered(queue, 2)]
    assert supervisor.stop() == 0
    assert supervisor.log.count(" serves ") == 3
    assert len(supervisor.complaints) == (number == signal.SIGKILL)


def test_a_child_is_recycled_after_max_jobs_without_cutting_one_short(fleet, queue, ledger):
    """Each process runs that many, and the grace is no deadline for them."""
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.1 + n % 2) for n in range(9))
    supervisor = fleet.start(max_jobs=3, shutdown_grace=0.1)
    settled(queue, finished=9)
    assert ledger.runs() == once_each(range(9))
    assert list(Counter(end.pid for end in ledger.entries("end")).values()) == [3, 3, 3]
    assert "it has reached max_jobs (3)" in supervisor.log
    assert supervisor.complaints == []


def test_max_jobs_counts_def_and_async_jobs_together(fleet, queue, ledger):
    """Each lane could otherwise claim the whole allowance."""
    kinds = [queue.by_name("tiny"), queue.by_name("tiny_async")]
    queue.enqueue_many(kinds[n % 2].prepare(n) for n in range(12))
    fleet.start(max_jobs=4)
    settled(queue, finished=12)
    assert list(Counter(start.pid for start in ledger.starts()).values()) == [4, 4, 4]


def test_a_child_is_recycled_past_max_memory_without_cutting_a_job_short(fleet, queue, ledger):
    """It claims nothing more, and ends when its running job has."""
    supervisor = fleet.start(max_memory="200MB")
    job = queue.by_name("held").enqueue("running")
    old = started(ledger, "running").pid
    reached(queue, queue.by_name("hoard").enqueue("small", 1), "finished")
    assert not queue.workers()[0].stopping
    queue.by_name("hoard").enqueue("large", 200)
    eventually(lambda: "over max_memory" in supervisor.log)
    queue.by_name("tiny").enqueue("afterwards")
    ledger.open_gate("running")
    settled(queue, finished=4)
    assert [end.pid for end in ledger.entries("end", "running")] == [old]
    assert started(ledger, "afterwards").pid != old
    assert queue.get(job).attempts == 1
    assert not is_alive(old)
    assert supervisor.complaints == []


@pytest.mark.parametrize("limit", [{"max_jobs": 3}, {"max_memory": "200MB"}], ids=str)
def test_a_hung_job_in_a_recycled_child_does_not_stop_the_queue(fleet, queue, ledger, limit):
    """The child is replaced after the grace, and stays only for that job."""
    job = queue.by_name("held").enqueue("hung")
    supervisor = fleet.start(shutdown_grace=0.5, **limit)
    old = started(ledger, "hung").pid
    queue.by_name("tiny").enqueue("small")
    queue.by_name("hoard").enqueue("large", 200)
    settled(queue, finished=2, claimed=1)
    queue.by_name("tiny").enqueue("afterwards")
    assert started(ledger, "afterwards").pid != old
    assert is_alive(old)

    ledger.open_gate("hung")
    reached(queue, job, "finished")
    eventually(lambda: not is_alive(old))
    assert supervisor.stop() == 0
    assert ledger.runs()["hung"] == 1
    assert supervisor.log.count(" serves ") == 2
    assert supervisor.complaints == []


def test_a_stop_puts_back_the_hung_job_of_a_recycled_child(fleet, queue, ledger):
    """A child that has been replaced is still the supervisor's to end."""
    queue.by_name("held").enqueue("hung")
    queue.by_name("hoard").enqueue("large", 200)
    supervisor = fleet.start(shutdown_grace=0.5, max_memory="200MB")
    registered(queue, 2)
    assert supervisor.stop() == 0
    assert supervisor.tree() == []
    assert counts(queue) == {"finished": 1, "ready": 1}


def test_the_children_of_a_killed_supervisor_finish_their_jobs_and_leave(fleet, queue, ledger):
    """No orphan goes on claiming."""
    supervisor = fleet.start(processes=2)
    registered(queue, 2)
    queue.by_name("held").enqueue("job")
    started(ledger, "job")
    supervisor.send(signal.SIGKILL)
    eventually(lambda: [worker.stopping for worker in queue.workers()] == [True])
    queue.by_name("tiny").enqueue("too late")
    ledger.open_gate("job")
    eventually(lambda: not supervisor.tree())
    assert counts(queue) == {"finished": 1, "ready": 1}
    assert queue.workers() == []


@pytest.mark.parametrize("stage", ["worker's import", "worker_started"])
def test_a_child_that_is_stuck_in_start_up_does_not_outlive_a_killed_supervisor(
    fleet, ledger, stage
):
    """Nobody is left to kill it after the grace, so it must end itself."""
    supervisor = fleet.start(app={"pause_at": stage}, shutdown_grace=0.5)
    (paused,) = eventually(lambda: ledger.entries("paused"))
    assert paused.pid in supervisor.tree()
    supervisor.send(signal.SIGKILL)
    eventually(lambda: not supervisor.tree())


def test_a_broken_application_is_refused_at_the_start(fleet, ledger):
    """The command shows the application's own traceback, and starts no child."""
    ledger.open_gate("break")
    supervisor = fleet.start(processes=2)
    assert supervisor.wait() == 1
    assert "RuntimeError: this release is broken" in supervisor.log
    assert [entry.pid for entry in ledger.entries("import")] == [supervisor.pid]


def test_children_that_cannot_start_are_tried_again_without_haste(fleet, queue, ledger):
    """The code can break under a running supervisor, and be mended under it too."""
    supervisor = fleet.start()
    (worker,) = registered(queue, 1)
    ledger.open_gate("break")
    os.kill(worker.pid, signal.SIGTERM)
    eventually(lambda: any("exited with status" in line for line in supervisor.complaints))
    assert "RuntimeError: this release is broken" in supervisor.log
    ledger.open_gate("mend")
    reached(queue, queue.by_name("tiny").enqueue("job"), "finished")
    *_, broken, mended = ledger.entries("import")
    assert mended.at - broken.at > 2
