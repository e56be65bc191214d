"""A database that goes away, or stops taking writes, and comes back."""

import os
import signal
import time
from datetime import UTC, datetime

import pytest

from firm_core.errors import DatabaseUnavailable
from tests.faults.fleet import QUICK, eventually
from tests.faults.ledger import once_each
from tests.faults.watching import reached, registered, settled, started

LOAD = 300


@pytest.fixture
def url(own_server):
    return own_server.create_database()


def live_through(outage, fleet, queue, ledger, **settings):
    """Run `outage` under load, and check all that must be true after it."""
    processes = [fleet.start(mode, threads=3, **settings) for mode in ("start", "embedded")]
    workers = registered(queue, 2)
    for key in ("throughout", "ends meanwhile"):
        queue.by_name("held").enqueue(key)
        started(ledger, key)
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.05) for n in range(LOAD))
    eventually(lambda: len(ledger.starts()) > 10)
    queue.by_name("tiny").using(delay=2, priority=-1).enqueue("due meanwhile")

    outage(meanwhile=lambda: ledger.open_gate("ends meanwhile"))
    back_at = time.monotonic()

    queue.by_name("tiny").using(priority=-1).enqueue("afterwards")
    assert started(ledger, "afterwards").at - back_at < 5
    assert -1 < started(ledger, "due meanwhile").at - back_at < 5
    settled(queue, finished=LOAD + 3, claimed=1)
    resumed = {start.pid for start in ledger.starts() if 0 < start.at - back_at < 5}
    assert resumed == {worker.pid for worker in workers}

    # A dispatcher that was going to presume someone dead would have by the next heartbeats.
    now = datetime.now(UTC)
    eventually(lambda: all(worker.heartbeat_at > now for worker in queue.workers()))
    ledger.open_gate("throughout")
    settled(queue, finished=LOAD + 4)
    assert [worker.id for worker in queue.workers()] == [worker.id for worker in workers]
    assert ledger.runs() == once_each(
        [*range(LOAD), "throughout", "ends meanwhile", "due meanwhile", "afterwards"]
    )
    assert "Traceback" not in fleet.log
    return processes


def stopping(server, seconds):
    def outage(meanwhile):
        server.stop()
        meanwhile()
        time.sleep(seconds)
        server.start()

    return outage


def test_every_role_resumes_after_an_outage_longer_than_dead_after(
    fleet, queue, ledger, own_server
):
    """Every heartbeat is old by then, yet nobody is presumed dead and nothing runs twice."""
    for process in live_through(stopping(own_server, 6), fleet, queue, ledger, timeout=2, **QUICK):
        for role in ("worker", "dispatcher"):
            assert f"The {role} met an error" in process.log
            assert f"The {role} works again" in process.log


@pytest.mark.slow
@pytest.mark.only("postgresql", "mysql")
def test_by_default_every_role_resumes_within_five_seconds_of_a_minutes_outage(
    fleet, queue, ledger, own_server
):
    """The log tells of the outage without repeating it at every try."""
    for process in live_through(stopping(own_server, 60), fleet, queue, ledger):
        assert 2 <= len(process.complaints) <= 6


@pytest.mark.slow
def test_every_role_resumes_after_the_server_was_read_only(fleet, queue, ledger, own_server):
    """Dispatchers can see the heartbeats run out, but know that nobody could have sent one."""

    def outage(meanwhile):
        own_server.set_read_only(True)
        meanwhile()
        time.sleep(6)
        own_server.set_read_only(False)

    live_through(outage, fleet, queue, ledger, **QUICK)
    assert "presumed dead" not in fleet.log


def test_connections_to_a_demoted_primary_are_replaced(fleet, queue, ledger, own_server):
    """They stay open and read-only for ever, so only new ones can get on. Nobody sees an error."""
    fleet.start(processes=2)
    workers = registered(queue, 2)
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.05) for n in range(LOAD))
    eventually(lambda: len(ledger.starts()) > 10)
    own_server.fail_over()
    queue.by_name("tiny").using(delay=0.1).enqueue("afterwards")
    settled(queue, finished=LOAD + 1)
    assert ledger.runs() == once_each([*range(LOAD), "afterwards"])
    assert [worker.id for worker in queue.workers()] == [worker.id for worker in workers]
    assert fleet.complaints == []


def test_a_worker_that_died_during_an_outage_is_recovered_after_it(
    fleet, queue, ledger, own_server
):
    """The supervisor remembers the death, and its new child waits for the database."""
    job = queue.by_name("held").enqueue("job")
    supervisor = fleet.start(timeout=1)
    doomed = started(ledger, "job").pid
    own_server.stop()
    os.kill(doomed, signal.SIGKILL)
    eventually(lambda: "The worker met an error" in supervisor.log)
    own_server.start()
    back_at = time.monotonic()
    ledger.open_gate("job")
    assert started(ledger, "job", run=2).at - back_at < 5
    reached(queue, job, "finished")


def test_an_enqueue_during_an_outage_raises_and_a_later_one_works(make_queue, own_server):
    """The caller learns that the job was not accepted, and needs no new `Queue`."""
    queue = make_queue(timeout=0.5)
    own_server.stop()
    with pytest.raises(DatabaseUnavailable, match="that the database is running"):
        queue.by_name("tiny").enqueue("refused")
    own_server.start()
    queue.by_name("tiny").enqueue("accepted")
    assert [job.args for job in queue.jobs()] == [("accepted",)]
