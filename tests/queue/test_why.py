"""Why a job is not running, and what else an operator asks of a queue."""

import asyncio
import time
from datetime import timedelta
from itertools import pairwise

import pytest
import sqlalchemy as sa

from firm_core.errors import ConfigurationError
from firm_queue import JobNotFound, Limit, Retry, current_job
from firm_queue.model.job import STATES
from firm_queue.schema import processes
from firm_queue.store import search
from tests.harness.command_line import firm
from tests.harness.effort import effort
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import wait_for


def test_each_reason_for_waiting_is_given(queue, note, fail, url):
    gate = Gate()
    held = queue.job(gate.hold, name="held", limits=Limit(label="vendor", running=1))
    holder, limited = held.enqueue(), held.enqueue()
    head, member = fail.using(group="g").enqueue(), note.using(group="g").enqueue()
    later = note.using(delay=600).enqueue()
    queue.pause("still")
    reasons = {
        later: "It is scheduled for later: due in 10 min, at 20",
        holder: "It is running: worker ",
        limited: f"the label 'vendor' allows 1 running, and is held by {holder.id}.",
        head: "with ValueError. It stays until you retry or discard it.",
        member: f"the group 'g' is held by job {head.id}, which is failed",
        note.using(after=later).enqueue(): f"it runs after job {later.id}, which is scheduled",
        note.using(queue="still").enqueue(): "Its queue 'still' is paused.",
        note.using(queue="far").enqueue(): "serves its queue 'far'. Those that run serve '-far'.",
        queue.by_name("notes").enqueue(): "knows the name 'notes'. They know 'note'.",
        note.enqueue(): "It finished ",
    }
    with queue.running(queues="-far"), gate:
        wait_until(lambda: all(words in job.why() for job, words in reasons.items()))
        assert [(one.name, one.holders, one.waiting) for one in queue.limits()] == [
            ("g", (head.id,), 1),
            ("vendor", (holder.id,), 1),
        ]
    assert "Start one with `firm queue start`" in asyncio.run(later.awhy())
    assert "due in" in firm("queue", "why", later.id, "--database-url", url).output
    with pytest.raises(JobNotFound):
        queue.why("0" * 24)


def test_a_ready_job_is_told_its_place_and_a_claimed_one_of_a_silent_worker(queue, note, sql):
    gate = Gate()
    holder = queue.job(gate.hold, name="held").enqueue()
    with queue.running(threads=1, heartbeat_interval=100, dead_after=300), gate:
        wait_for(queue, holder, "claimed")
        first, *_, last = queue.enqueue_many([note.prepare()] * 4)
        note.using(queue="other").enqueue(), note.using(priority=1).enqueue()
        assert "next in its queue, and waits for a free slot in 1 worker" in first.why()
        assert "behind 3 jobs" in last.why()
        sql(sa.update(processes).values(expires_at=0))
        assert ("silent for" in holder.why(), "No live worker" in last.why()) == (True, True)
        assert [one.is_unserved for one in queue.queues()] == [True, True]


def test_a_queue_has_a_latency_and_is_unserved_while_its_jobs_are_due(queue, note):
    note.using(queue="later", delay=600).enqueue()
    note.using(queue="overdue", delay=0.01).enqueue()
    note.using(queue="paused").enqueue()
    queue.pause("paused")
    time.sleep(0.05)
    later, overdue, paused = queue.queues()
    assert (later.latency, 0.03 < overdue.latency < 60, 0.03 < paused.latency < 60) == (
        0,
        True,
        True,
    )
    assert [one.name for one in queue.queues() if one.is_unserved] == ["overdue"]


def test_failures_are_grouped_by_name_and_last_error_and_can_be_changed_so(queue, fail):
    @queue.job(name="mixed", retry=Retry(2, on=KeyError, backoff=0))
    def mixed(errors):
        raise {"k": KeyError, "o": OSError}[errors[current_job().attempt - 1]]

    jobs = queue.enqueue_many([*map(mixed.prepare, ["ko", "o", "kk"]), fail.prepare()])
    queue.drain()
    groups = asyncio.run(queue.afailure_groups())
    assert [(one.name, one.error, one.count) for one in groups] == [
        *(("mixed", "OSError", 2), ("fail", "ValueError", 1), ("mixed", "KeyError", 1))
    ]
    assert queue.get_many([groups[0].example, "gone"]) == [queue.get(jobs[1])]
    assert queue.discard_all(error="KeyError") == 1


def test_activity_adds_up_the_runs_and_outlasts_the_jobs(queue, fail):
    nap = queue.job(lambda: time.sleep(0.05), name="nap", queue="slow")
    twice = queue.job(fail.function, name="twice", retry=Retry(2, backoff=0))
    for _ in range(2):
        queue.enqueue_many([nap.prepare(), nap.prepare(), twice.prepare()])
        time.sleep(0.1)
        queue.drain(retention=0)
    failing, napping = queue.totals()
    assert (failing.name, failing.runs, failing.failed, failing.retried) == ("twice", 4, 2, 2)
    assert (napping.runs, napping.finished) == (4, 4)
    assert 0.2 <= napping.took < 20
    assert 0.39 <= napping.waited < 60
    steps = queue.activity(timedelta(hours=2), step=600)
    assert {b.start - a.start for a, b in pairwise(steps)} == {timedelta(minutes=10)}
    assert (len(steps), sum(one.runs for one in steps[-2:])) == (12, 8)
    assert sum(one.runs for one in queue.activity(queue="slow")) == 4
    with pytest.raises(ConfigurationError, match="whole minutes"):
        queue.activity(step=30)


def test_a_search_among_many_jobs_reads_little_and_misses_nothing(queue, note, fail, kind):
    old = [fail.using(labels="rare").enqueue(), note.using(labels="rare", queue="b").enqueue()]
    batch = queue.batch([note.prepare()] * 2)
    common = queue.job(lambda: None, name="common", labels="usual")
    queue.enqueue_many([common.prepare()] * 6000)
    queue.drain()
    waiting = queue.enqueue_many([common.prepare()] * 1200 + [note.prepare()])
    assert queue.counts(most=2000)["finished"] == 2000
    for filters, expected in [
        ({"label": "rare"}, 2),
        ({"label": "rare", "queue": "b", "name": "note"}, 1),
        ({"name": "note"}, 4),
        ({"name": "note", "before": waiting[0].id}, 3),
        ({"name": "common", "label": "usual"}, 10),
        ({"name": "absent"}, 0),
        ({"batch": batch.id}, 2),
    ]:
        assert len(queue.jobs(limit=10, **filters)) == expected

        def measure(tx, filters=filters):
            return effort(kind, tx, lambda: search.executions(tx, STATES, filters, 10))

        # Each table is looked at for its size, and then a label spares the pass over the records.
        most = 4000 if "label" in filters else 20_000
        assert queue._database.write(measure) < most, filters
    assert [job.id for job in queue.jobs(label="rare", state="finished")] == [old[1].id]
    assert queue.jobs(batch=batch, until=batch.created_at) == []
    assert queue.cancel_all(name="common") == 1200
