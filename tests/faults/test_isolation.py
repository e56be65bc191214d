"""Jobs in processes of their own, which a timeout or a cancel can end whatever they do."""

import os
import signal
from pathlib import Path

import pytest

from firm_queue import JobFailed
from tests.faults import long_work
from tests.faults.fleet import eventually, is_alive
from tests.faults.watching import reached, started

on_one_database = pytest.mark.only("sqlite")
APP = {"long_work": 1}


@pytest.fixture(autouse=True)
def _knowing_the_jobs(queue):
    long_work.define(queue)


@pytest.mark.parametrize(
    "mode", ["start", *(pytest.param(one, marks=on_one_database) for one in ("embedded", "drain"))]
)
def test_a_timeout_ends_a_blocking_call_and_harms_no_other_job(queue, fleet, ledger, mode):
    beside = [queue.by_name(name).enqueue(name) for name in ("held", "held_async", "isolated_held")]
    doomed = [
        queue.by_name("timed_nap").enqueue("nap", 600),
        queue.by_name("timed_backtrack").enqueue("backtrack"),
        queue.by_name("timed_shell_out").enqueue("shell"),
    ]
    fleet.start(mode, app=APP)
    for job in doomed:
        with pytest.raises(JobFailed, match="JobTimedOut"):
            job.result(60)
    (shell,) = [key for key in ledger.runs() if key.startswith("shell")]
    pids = [
        int(shell.split()[1]),
        *(started(ledger, key).pid for key in ("nap", "backtrack", shell)),
    ]
    eventually(lambda: not any(map(is_alive, pids)))
    assert "isolation.py" not in queue.get(doomed[1]).failures[0].traceback
    for job in beside:
        ledger.open_gate(job.name)
        job.result(60)
    assert set(ledger.runs().values()) == {1}


@on_one_database
def test_a_job_that_times_out_cleans_up_and_says_where_it_was(queue, fleet, ledger):
    def where(key):
        with pytest.raises(JobFailed, match="JobTimedOut") as caught:
            queue.by_name("timed_nap").enqueue(key, 600).result(60)
        return caught.value.job.failures[0].traceback

    fleet.start("embedded", app=APP)
    # It has one second to answer, which a busy machine does not always give it.
    key = next(key for key in "abcde" if "time.sleep(seconds)" in where(key))
    assert len(ledger.entries("interrupted", key)) == 1


@on_one_database
def test_a_process_is_reused_and_hands_back_results_and_errors(queue, fleet):
    fleet.start(app=APP)
    first = queue.by_name("isolated_pid").enqueue().result(60)
    with pytest.raises(JobFailed, match="KeyError: 'from afar'"):
        queue.by_name("isolated_complain").enqueue().result(60)
    assert queue.by_name("isolated_pid").enqueue().result(60) == first
    assert first[1] == queue.workers()[0].pid
    with pytest.raises(JobFailed, match="JobTimedOut"):
        queue.by_name("timed_block_loop").enqueue("async").result(60)
    assert queue.by_name("isolated_pid").enqueue().result(60) != first


def test_a_cancel_ends_the_process(queue, fleet, ledger):
    fleet.start(app=APP)
    job = queue.by_name("isolated_hold_gil").enqueue("job", 600)
    run = started(ledger, "job")
    assert job.cancel()
    reached(queue, job, "cancelled")
    eventually(lambda: not is_alive(run.pid))


@on_one_database
def test_a_job_that_kills_its_process_is_failed_and_its_worker_lives(queue, fleet, ledger):
    fleet.start(app=APP)
    worker = eventually(queue.workers)[0].id
    with pytest.raises(JobFailed, match=r"WorkerCrashed.* 3 times.*signal 9"):
        queue.by_name("isolated_kill_process").enqueue("job").result(60)
    assert (ledger.runs()["job"], queue.workers()[0].id) == (3, worker)


@on_one_database
def test_no_job_runs_on_when_its_worker_is_killed(queue, fleet, ledger):
    fleet.start(app=APP)
    queue.by_name("isolated_hold_gil").enqueue("job", 600)
    run = started(ledger, "job")
    os.kill(queue.workers()[0].pid, signal.SIGKILL)
    started(ledger, "job", 2)
    assert not is_alive(run.pid)


def test_a_cancel_outlives_the_worker_that_held_the_job(queue, fleet, ledger):
    fleet.start(app=APP)
    job = queue.by_name("held").enqueue("job")
    os.kill(worker := started(ledger, "job").pid, signal.SIGSTOP)
    assert job.cancel()
    os.kill(worker, signal.SIGKILL)
    reached(queue, job, "cancelled")
    assert ledger.runs()["job"] == 1


@on_one_database
def test_progress_cursors_and_the_stop_cross_the_process_boundary(queue, fleet, ledger):
    job, stuck = (
        queue.by_name("isolated_crawl").enqueue(),
        queue.by_name("isolated_held").enqueue("x"),
    )
    for page in range(2):
        process = fleet.start(app=APP, shutdown_grace=2)
        eventually(lambda page=page: str(queue.get(job).progress) == f"{page}: crawling")
        started(ledger, "x", page + 1)
        assert process.stop() == 0
        eventually(lambda process=process: not process.tree())
        assert [(queue.get(one).state, queue.get(one).crashes) for one in (job, stuck)] == [
            ("ready", 0)
        ] * 2


SCRIPT = """
import os
from firm_queue import Queue

queue = Queue()

@queue.job(timeout=60)
def pid():
    return os.getpid()

def main():
    job = pid.enqueue()
    print(queue.drain(), job.result() != os.getpid())
"""


@on_one_database
@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ('if __name__ == "__main__":\n    main()', "1 True\n"),
        ("main()", "1 False\n"),
        (
            'if __name__ == "__main__":\n    queue.around_run(lambda job: (yield)); main()',
            "1 False\n",
        ),
    ],
    ids=["guarded", "unguarded", "set up at run time"],
)
def test_a_script_is_imported_only_where_that_is_safe_and_gives_the_same(python, ending, output):
    Path("script.py").write_text(SCRIPT + ending)
    run = "import os, sys; os.execv(sys.executable, [sys.executable, 'script.py'])"
    printed, logged = python(run, os.environ).communicate()
    assert (printed, "runs on a thread" in logged) == (output, "False" in output)


@on_one_database
def test_a_process_that_hangs_or_dies_as_it_starts_can_be_cancelled_and_replaced(
    queue, fleet, ledger
):
    fleet.start(app=APP | {"pause_at": "first import"})
    ledger.open_gate("first import")
    worker = eventually(queue.workers)[0].pid
    Path("gate-first import").unlink()  # an isolated job's process leads its group too
    stuck = queue.by_name("isolated_pid").enqueue()
    eventually(lambda: len(ledger.entries("paused")) == 2)
    assert stuck.cancel()
    reached(queue, stuck, "cancelled")
    job = queue.by_name("isolated_pid").enqueue()
    os.kill(eventually(lambda: ledger.entries("paused")[2:])[0].pid, signal.SIGKILL)
    ledger.open_gate("first import")
    assert job.result(60)[1] == worker
