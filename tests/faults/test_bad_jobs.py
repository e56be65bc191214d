"""Jobs that hang, raise the unusual, or have a name that the worker does not know."""

from datetime import timedelta

import pytest

from tests.faults.fleet import eventually
from tests.faults.ledger import once_each
from tests.faults.watching import counts, reached, registered, settled, started

HANGS = pytest.mark.parametrize(
    ("hang", "tiny"), [("held", "tiny"), ("block_loop", "tiny_async")], ids=["def", "async"]
)


def enqueue_around(queue, hang, tiny, *, before, behind):
    tiny = queue.by_name(tiny)
    jobs = [tiny.prepare(n) for n in range(before + behind)]
    jobs.insert(before, queue.by_name(hang).prepare("hung"))
    return queue.enqueue_many(jobs)[before]


def test_other_threads_and_tasks_carry_on_beside_hung_jobs(fleet, queue, ledger):
    """Thousands of tiny jobs finish in the same worker, and the slow ones end in their own time."""
    for name in ("held", "held_async"):
        queue.by_name(name).enqueue(name)
    kinds = [queue.by_name("tiny"), queue.by_name("tiny_async")]
    queue.enqueue_many(kinds[n % 2].prepare(n) for n in range(3000))
    fleet.start("embedded", threads=2, concurrency=2)
    settled(queue, finished=3000, claimed=2)
    for name in ("held", "held_async"):
        ledger.open_gate(name)
    settled(queue, finished=3002)
    assert ledger.runs() == once_each([*range(3000), "held", "held_async"])


@HANGS
def test_jobs_claimed_behind_a_hung_one_go_back_within_a_second(fleet, queue, ledger, hang, tiny):
    """They keep their place in the queue, and are charged nothing."""
    hung = enqueue_around(queue, hang, tiny, before=2000, behind=100)
    fleet.start("embedded", threads=1, concurrency=1)
    started(ledger, "hung")
    settled(queue, finished=2000, claimed=1, ready=100)
    claimed_at = queue.get(hung).since
    returned = [job for job in queue.jobs(state="ready") if job.since > claimed_at]
    assert returned
    assert max(job.since for job in returned) - claimed_at < timedelta(seconds=1)
    assert {(job.due_at, job.attempts, job.crashes) for job in returned} == {(hung.due_at, 0, 0)}


@HANGS
def test_a_free_worker_starts_the_jobs_behind_a_hung_one_within_a_second(
    fleet, queue, ledger, hang, tiny
):
    """Each of them runs once."""
    for _ in range(2):
        fleet.start("embedded", threads=1, concurrency=1)
    registered(queue, 2)
    enqueue_around(queue, hang, tiny, before=2000, behind=30)
    settled(queue, finished=2030, claimed=1)
    assert ledger.starts()[-1].at - started(ledger, "hung").at < 1
    assert ledger.runs() == once_each([*range(2030), "hung"])


def test_a_job_that_raises_system_exit_fails_and_its_worker_lives(fleet, queue, ledger):
    """So does KeyboardInterrupt, on a thread and on the event loop."""
    fleet.start(threads=1, concurrency=1)
    (worker,) = registered(queue, 1)
    for name in ("throw", "throw_async"):
        for what in ("SystemExit", "KeyboardInterrupt"):
            job = reached(queue, queue.by_name(name).enqueue(f"{name} {what}", what), "failed")
            assert [(one.error, one.message) for one in job.failures] == [(what, "3")]
            assert job.crashes == 0
    for name in ("tiny", "tiny_async"):
        reached(queue, queue.by_name(name).enqueue(name), "finished")
    assert {start.pid for start in ledger.starts()} == {worker.pid}


def test_an_error_of_20_megabytes_is_cut_to_size_and_its_worker_lives(fleet, queue, ledger):
    """Both ends of the text and the frames are kept, in the database and in the log."""
    supervisor = fleet.start()
    (worker,) = registered(queue, 1)
    for name in ("throw", "throw_async"):
        (failure,) = reached(queue, queue.by_name(name).enqueue(name, "huge"), "failed").failures
        assert (failure.message[:5], failure.message[-5:]) == ("head ", " tail")
        assert "characters cut" in failure.message
        assert "in throw" in failure.traceback
        assert len(failure.message) + len(failure.traceback) < 20_000
    reached(queue, queue.by_name("tiny").enqueue("afterwards"), "finished")
    assert {start.pid for start in ledger.starts()} == {worker.pid}
    assert supervisor.log.count("failed on attempt 1: ValueError: head") == 2
    assert len(supervisor.log) < 50_000


def test_a_job_with_an_unknown_name_waits_visibly_for_a_worker_that_knows_it(fleet, queue, ledger):
    """The old worker goes on with its other jobs, and the wait costs no attempt."""
    old = fleet.start("embedded")
    job = queue.by_name("novel").enqueue("novel")
    assert "'novel'" in reached(queue, job, "blocked").blocked_by
    eventually(lambda: f"Job novel {job.id} is unknown to this worker" in old.log)
    reached(queue, queue.by_name("tiny").enqueue("known"), "finished")
    assert counts(queue) == {"blocked": 1, "finished": 1}

    new = fleet.start("embedded", app={"new_release": True})
    job = reached(queue, job, "finished")
    assert (job.attempts, job.failures) == (1, ())
    assert [start.pid for start in ledger.starts("novel")] == [new.pid]
    assert len(old.complaints) == 1


def test_a_job_whose_name_no_worker_comes_to_know_fails_after_the_stated_time(fleet, queue):
    """The failure names the job and the time, and says what to do."""
    worker = fleet.start("embedded", unknown_job_timeout=2)
    registered(queue, 1)
    job = reached(queue, queue.by_name("novel").enqueue("novel"), "failed")
    assert timedelta(seconds=2) <= job.since - job.enqueued_at < timedelta(seconds=10)
    (failure,) = job.failures
    assert failure.error.endswith("UnknownJob")
    assert "knows 'novel' and serves 'default' came within 2 s" in failure.message
    eventually(lambda: f"Job novel {job.id} failed" in worker.log)


def test_a_job_does_not_fail_as_unknown_while_a_worker_that_knows_it_is_busy(fleet, queue, ledger):
    """A misspelt job that came after it fails, which shows that its own time had passed."""
    queue.by_name("held").enqueue("busy")
    fleet.start("embedded", threads=1, app={"new_release": True})
    started(ledger, "busy")
    fleet.start("embedded", unknown_job_timeout=0.5)
    job = reached(queue, queue.by_name("novel").enqueue("novel"), "blocked")
    reached(queue, queue.by_name("misspelt").enqueue(), "failed")
    assert queue.get(job).state == "blocked"
    ledger.open_gate("busy")
    reached(queue, job, "finished")
