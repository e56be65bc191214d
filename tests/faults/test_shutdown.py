"""Stop signals, at every moment and in every form."""

import os
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.faults.fleet import MODES, QUICK, eventually
from tests.faults.watching import counts, started

#: For tests in which signals and processes matter, and the database does not.
two_kinds = pytest.mark.only("sqlite", "postgresql")

WAYS = {
    "SIGTERM": lambda process: process.send(signal.SIGTERM),
    "SIGTERM to the group": lambda process: process.send_to_group(signal.SIGTERM),
    "Ctrl-C": lambda process: process.send_to_group(signal.SIGINT),
}
HELD = ("held", "held_async")

_PAUSE_DESCENDANT = """\
import os
from tests.faults.ledger import Ledger

generation = int(os.environ.get("GENERATION", 0))
os.environ["GENERATION"] = str(generation + 1)
if generation == {}:
    Ledger(".").note("paused")
    Ledger(".").wait_at_gate("interpreter")
"""


def start_with_held_jobs(fleet, queue, ledger, mode="start", **settings):
    for name in HELD:
        queue.by_name(name).enqueue(name)
    process = fleet.start(mode, **settings)
    eventually(lambda: len(ledger.starts()) == len(HELD))
    return process


def wait_for_the_drain(queue):
    eventually(lambda: all(worker.stopping for worker in queue.workers()))


def assert_gone_cleanly(process, queue):
    assert process.wait() == 0
    assert process.tree() == []
    assert queue.workers() == []
    assert "Traceback" not in process.log
    assert " ERROR " not in process.log


def assert_put_back_unmarked(queue):
    assert [(job.state, job.attempts, job.crashes, job.failures) for job in queue.jobs()] == [
        ("ready", 0, 0, ())
    ] * len(HELD)


@two_kinds
@pytest.mark.parametrize("way", WAYS)
def test_a_stop_lets_running_jobs_end_and_starts_no_more(fleet, queue, ledger, way):
    """A child that hears it from both its group and its supervisor takes it as one."""
    supervisor = start_with_held_jobs(fleet, queue, ledger)
    WAYS[way](supervisor)
    wait_for_the_drain(queue)
    queue.by_name("tiny").enqueue("too late")
    time.sleep(0.5)  # time in which a wrong interruption or claim would show
    for name in HELD:
        ledger.open_gate(name)
    assert_gone_cleanly(supervisor, queue)
    assert counts(queue) == {"finished": 2, "ready": 1}
    assert supervisor.complaints == []


@two_kinds
@pytest.mark.parametrize("mode", ["start", "drain"])
@pytest.mark.parametrize("way", ["SIGTERM", "Ctrl-C"])
def test_a_second_stop_puts_running_jobs_back_at_once(fleet, queue, ledger, mode, way):
    """The grace is ten minutes, so only the second signal can have ended it."""
    process = start_with_held_jobs(fleet, queue, ledger, mode, shutdown_grace=600)
    WAYS[way](process)
    wait_for_the_drain(queue)
    WAYS[way](process)
    assert_gone_cleanly(process, queue)
    assert_put_back_unmarked(queue)


@two_kinds
@pytest.mark.parametrize("send", ["send", "send_to_group"])
def test_sigquit_puts_running_jobs_back_at_once(fleet, queue, ledger, send):
    """The jobs are interrupted, so their `finally` blocks run."""
    supervisor = start_with_held_jobs(fleet, queue, ledger, shutdown_grace=600)
    getattr(supervisor, send)(signal.SIGQUIT)
    assert_gone_cleanly(supervisor, queue)
    assert_put_back_unmarked(queue)
    assert sorted(entry.key for entry in ledger.entries("interrupted")) == list(HELD)


@pytest.mark.only("sqlite")
def test_a_handler_that_the_application_sets_as_it_loads_does_not_swallow_the_stop(fleet, queue):
    """Some libraries set one on import."""
    supervisor = fleet.start(app={"own_handler": True})
    eventually(queue.workers)
    supervisor.send(signal.SIGTERM)
    assert_gone_cleanly(supervisor, queue)


@pytest.mark.parametrize("mode", MODES)
def test_jobs_that_outlast_the_grace_go_back(fleet, queue, ledger, mode):
    """They get the whole grace, and are charged neither an attempt nor a crash."""
    process = start_with_held_jobs(fleet, queue, ledger, mode, shutdown_grace=1)
    stopped_at = time.monotonic()
    process.send(signal.SIGTERM)
    assert_gone_cleanly(process, queue)
    assert_put_back_unmarked(queue)
    waits = [entry.at - stopped_at for entry in ledger.entries("interrupted")]
    assert 1 <= min(waits) <= max(waits) < 5
    assert "put 2 unfinished jobs back" in process.log


@two_kinds
def test_a_child_that_cannot_stop_is_killed_and_its_job_goes_back(fleet, queue, ledger):
    """A job that holds the GIL keeps its worker from hearing, which is not a crash."""
    job = queue.by_name("hold_gil").enqueue("job", 600)
    supervisor = fleet.start(shutdown_grace=0.5)
    started(ledger, "job")
    assert supervisor.stop() == 0
    job = queue.get(job)
    assert (job.state, job.attempts, job.crashes) == ("ready", 0, 0)
    assert queue.workers() == []
    eventually(lambda: not supervisor.tree())


@pytest.mark.parametrize("mode", ["start", "embedded"])
def test_heartbeats_go_on_through_a_drain_longer_than_dead_after(fleet, queue, ledger, mode):
    """Another worker and dispatcher stand by, and get nothing."""
    process = start_with_held_jobs(fleet, queue, ledger, mode, shutdown_grace=600, **QUICK)
    (worker,) = queue.workers()
    process.send_to_group(signal.SIGTERM)
    wait_for_the_drain(queue)
    long_enough = datetime.now(UTC) + timedelta(seconds=QUICK["dead_after"] + 1)
    with queue.running(**QUICK):
        eventually(lambda: queue.workers()[0].heartbeat_at > long_enough)
        assert {job.worker for job in queue.jobs()} == {worker.id}
        for name in HELD:
            ledger.open_gate(name)
        process.wait()
    assert_gone_cleanly(process, queue)
    assert counts(queue) == {"finished": 2}
    assert ledger.runs() == dict.fromkeys(HELD, 1)


@two_kinds
@pytest.mark.parametrize(
    "stage", ["first import", "supervisor_started", "worker's import", "worker_started"]
)
@pytest.mark.parametrize("way", ["SIGTERM", "Ctrl-C"])
def test_a_stop_at_each_stage_of_start_up_is_a_clean_exit(fleet, queue, ledger, stage, way):
    """The application is held at that stage until the signal has been sent."""
    supervisor = fleet.start(app={"pause_at": stage})
    eventually(lambda: ledger.entries("paused"))
    WAYS[way](supervisor)
    ledger.open_gate(stage)
    assert_gone_cleanly(supervisor, queue)


@pytest.mark.parametrize("descendants", [1, 2], ids=["worker", "stand-in"])
@pytest.mark.parametrize("way", ["SIGTERM to the group", "Ctrl-C"])
@pytest.mark.only("sqlite")
def test_a_stop_that_meets_an_interpreter_as_it_starts_is_a_clean_exit(
    fleet, queue, ledger, tmp_path, way, descendants
):
    """That process has run none of our code yet, so it has no handlers."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(_PAUSE_DESCENDANT.format(descendants))
    supervisor = fleet.start(env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    eventually(lambda: ledger.entries("paused"))
    WAYS[way](supervisor)
    ledger.open_gate("interpreter")
    assert_gone_cleanly(supervisor, queue)
    assert supervisor.complaints == []
    assert "KeyboardInterrupt" not in supervisor.log


@pytest.mark.slow
def test_sigterm_at_any_moment_of_start_up_leaves_nothing_behind(fleet, queue, ledger):
    """The moments are spread over a measured start-up, with jobs waiting to be claimed."""
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.05) for n in range(1000))
    began = time.monotonic()
    supervisor = fleet.start()
    start_up = eventually(ledger.starts)[0].at - began
    supervisor.stop()
    for step in range(8):
        supervisor = fleet.start()
        time.sleep(start_up * step / 7)
        # Until Python has loaded the command the signal simply ends it, with nothing begun.
        assert supervisor.stop() == 0 or (supervisor.wait(), supervisor.log) == (-15, "")
        assert supervisor.tree() == []
        assert supervisor.complaints == []
        assert queue.workers() == []
        assert set(counts(queue)) == {"ready", "finished"}
    assert set(ledger.runs().values()) == {1}
