"""Limits, unique jobs and groups, across real processes."""

import os
import signal
import time
from itertools import accumulate

import pytest
import sqlalchemy as sa

from firm_queue.schema import ready, semaphores
from tests.faults import limited
from tests.faults.fleet import QUICK, eventually
from tests.faults.watching import counts, reached, registered, settled, started

pytestmark = pytest.mark.slow

LIMITS = {"release": "limits"}


def changes(ledger, key):
    """When the number of running jobs changed, and to what."""
    starts = [(one.at, 1) for one in ledger.starts(key)]
    steps = sorted(starts + [(one.at, -1) for one in ledger.entries("end", key)])
    return list(zip([at for at, _ in steps], accumulate(step for _, step in steps), strict=True))


def most(ledger, key):
    return max(count for _, count in changes(ledger, key))


def test_eight_workers_keep_every_limit_and_order(fleet, queue, ledger, sql):
    """L1, L2 and L4. One fleet serves them all, as it takes long to start."""
    queue.pause()
    pair = queue.by_name("pair")
    queue.enqueue_many(pair.prepare("pair", 0.05) for _ in range(40))
    queue.cancel(again := [pair.enqueue("pair", 0.05) for _ in range(5)])
    sql(sa.update(ready).values(due_at=1, since=1))  # far older than any expiry
    fleet.start(processes=8, threads=2, app={"release": "limited ticks"})
    registered(queue, 8)
    queue.pause_schedule("tick")
    queue.resume()
    queue.resume_schedule("tick")
    queue.retry(again)
    queue.run_schedule("tick")

    def outlast_the_expiry():
        sql(sa.update(semaphores).values(expires_at=0))
        return not queue.jobs(name="pair", state="blocked") and len(ledger.starts("pair")) > 47

    eventually(outlast_the_expiry)
    queue.pause_schedule("tick")
    eventually(lambda: set(counts(queue)) == {"finished"})
    assert most(ledger, "pair") == 2
    # Ends come in pairs, so there are gaps, but none as long as a lost wake-up would leave.
    steps = changes(ledger, "pair")[:80]
    idle = [later - at for (at, count), (later, _) in zip(steps, steps[1:]) if count < 2]  # noqa: B905, RUF007
    assert sorted(idle)[-3] < 0.9

    both, flaky = queue.by_name("both"), queue.by_name("flaky")
    queue.enqueue_many(both.prepare(*("ab" if n % 2 else "ba")) for n in range(30))
    queue.enqueue_many(flaky.using(group=n % 4).prepare(f"g{n % 4}", n // 4) for n in range(48))
    eventually(lambda: set(counts(queue)) == {"finished"})
    assert [most(ledger, key) for key in ("a", "b", "g0", "g1", "g2", "g3")] == [1] * 6
    for group in ("g0", "g1", "g2", "g3"):
        assert [int(one.key) for one in ledger.entries(group)] == list(range(12))
    assert len({one.pid for one in ledger.starts()}) > 1
    assert [
        line for line in fleet.complaints if "TimeoutError" not in line and "Traceback" not in line
    ] == []


def test_l3_a_holder_that_is_killed_or_frozen_leaks_no_slot(fleet, queue, ledger):
    fleet.start(processes=2, app=LIMITS, crash_limit=1, **QUICK)
    registered(queue, 2)
    single = queue.by_name("single")
    killed = single.enqueue("killed")
    first = started(ledger, "killed")
    frozen, cancelled, last = (single.enqueue(key) for key in ("frozen", "cancelled", "last"))
    settled(queue, claimed=1, blocked=3)
    assert killed.id in queue.get(last).blocked_by
    queue.cancel(cancelled)

    os.kill(first.pid, signal.SIGKILL)
    reached(queue, killed, "failed")
    second = started(ledger, "frozen")
    os.kill(second.pid, signal.SIGSTOP)
    reached(queue, frozen, "failed")
    started(ledger, "last")
    extra = single.enqueue("extra")
    reached(queue, extra, "blocked")
    ledger.open_gate("frozen")
    os.kill(second.pid, signal.SIGCONT)  # its late outcome must not free the slot of `last`
    eventually(lambda: "presumed dead" in fleet.log)
    assert queue.get(extra).state == "blocked"
    for key in ("last", "extra"):
        ledger.open_gate(key)
    settled(queue, finished=2, failed=2, cancelled=1)


def test_l5_a_rate_holds_in_every_window_and_is_used(fleet, queue, ledger):
    """The row's 12 a minute, with the minute cut to two seconds."""
    count, per = limited.RATE.count, limited.RATE.per
    fleet.start(processes=3, app=LIMITS)
    registered(queue, 3)
    queue.enqueue_many(queue.by_name("paced").prepare(number) for number in range(500))
    eventually(lambda: len(ledger.starts()) >= 4 * count)
    times = sorted(one.at for one in ledger.starts())
    spans = [later - at for at, later in zip(times, times[count:], strict=False)]
    assert min(spans) >= per
    # A busy machine delays starts by as much as it would in a minute, where 5% is three seconds.
    assert sorted(spans)[len(spans) // 4] < per + 0.3
    assert {job.attempts for job in queue.jobs(state="blocked", limit=500)} == {0}
    assert fleet.complaints == []


def ticks(ledger):
    return sorted(round(float(one.key) / limited.TICK) for one in ledger.entries("tick"))


def test_l7_two_schedulers_make_one_job_a_tick_and_a_deploy_changes_it_once(fleet, queue, ledger):
    def run(release):
        return fleet.start("embedded", app={"release": release}, retention="0")

    def more_ticks(count):
        before = len(ticks(ledger))
        eventually(lambda: len(ticks(ledger)) >= before + count)

    def period():
        return [one.timing.period.total_seconds() for one in queue.schedules()]

    old, lagging = run("ticking"), run("ticking")
    registered(queue, 2)
    for _ in range(2):
        lagging.send(signal.SIGSTOP)
        time.sleep(0.6)
        lagging.send(signal.SIGCONT)
        more_ticks(2)
    new = run("slower")
    registered(queue, 3)
    for process in (lagging, old):
        more_ticks(3)
        assert period() == [limited.TICK]
        seen = ticks(ledger)[:-2]
        assert seen == list(range(seen[0], seen[-1] + 1))
        assert process.stop() == 0
    eventually(lambda: period() == [2 * limited.TICK])
    run("quiet")
    registered(queue, 2)
    more_ticks(2)
    assert new.stop() == 0
    eventually(lambda: period() == [] and not {"ready", "claimed"} & set(counts(queue)))
    seen = ticks(ledger)
    time.sleep(3 * limited.TICK)
    assert ticks(ledger) == seen == sorted(set(seen))
