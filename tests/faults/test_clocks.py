"""Hosts whose clocks disagree. A SQLite file has only one host, so these are for servers."""

from datetime import UTC, datetime, timedelta
from time import monotonic

import pytest

from tests.faults.fleet import QUICK, eventually
from tests.faults.watching import counts, registered, settled, started
from tests.harness.servers import RECIPES

pytestmark = pytest.mark.only(*RECIPES)

SHIFTS = {"ahead": 600, "behind": -600}


def test_no_live_claim_is_taken_by_a_worker_with_another_clock(fleet, queue, ledger, faketime):
    """To each of the two, the other's heartbeats would look 20 minutes off."""
    for name, shift in SHIFTS.items():
        queue.by_name("held").using(queue=name).enqueue(name)
        fleet.start("embedded", env=faketime(shift), queues=name, **QUICK)
    eventually(lambda: len(ledger.starts()) == 2)
    workers = queue.workers()
    long_enough = datetime.now(UTC) + timedelta(seconds=QUICK["dead_after"] + 1)
    eventually(lambda: all(worker.heartbeat_at > long_enough for worker in queue.workers()))
    assert {worker.id for worker in queue.workers()} == {worker.id for worker in workers}
    assert all(worker.heartbeat_at < long_enough + timedelta(minutes=1) for worker in workers)
    for name in SHIFTS:
        ledger.open_gate(name)
    settled(queue, finished=2)
    assert ledger.runs() == dict.fromkeys(SHIFTS, 1)
    assert fleet.complaints == []


@pytest.mark.parametrize("shift", SHIFTS.values(), ids=SHIFTS)
def test_a_job_runs_when_it_is_due_whatever_the_workers_clock_says(
    fleet, queue, ledger, faketime, shift
):
    """A fast clock does not bring it forward, and a slow one does not hold it back."""
    fleet.start("embedded", env=faketime(shift))
    registered(queue, 1)
    tiny = queue.by_name("tiny")
    tiny.using(delay=300).enqueue("in five minutes")
    tiny.using(at=datetime.now(UTC) + timedelta(minutes=5)).enqueue("at five minutes")
    enqueued_at = monotonic()
    tiny.using(delay=1).enqueue("in a second")
    assert 1 <= started(ledger, "in a second").at - enqueued_at < 10
    settled(queue, finished=1, scheduled=2)


@pytest.mark.parametrize("shift", SHIFTS.values(), ids=SHIFTS)
def test_a_delay_counts_from_the_databases_time_whatever_the_producers_clock_says(
    fleet, queue, ledger, faketime, shift
):
    """Single, delayed and bulk jobs are all due about now."""
    ledger.open_gate("produce")
    assert fleet.start("produce", "job", 3, env=faketime(shift)).wait() == 0
    assert counts(queue) == {"ready": 2, "scheduled": 1}
    assert all(abs(job.due_at - datetime.now(UTC)) < timedelta(minutes=1) for job in queue.jobs())
