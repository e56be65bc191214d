"""Which job runs next: priority, age, queue selection, pools and pauses."""

import random

import pytest

from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, states, wait_for


@pytest.mark.parametrize("queues", ["*", "q*", "-other"])
def test_a_lower_priority_number_runs_first_then_the_oldest(queue, note, ran, queues):
    choose = random.Random(0).choice
    plan = [(choose([-(10**9), -1, 0, 2, 10]), number) for number in range(400)]
    placed = [(note.using(priority=p, queue=choose(["q1", "q2", "q3"])), [p, n]) for p, n in plan]
    for job, value in placed[:20]:
        job.enqueue(value)
    queue.enqueue_many(job.prepare(value) for job, value in placed[20:])
    queue.drain(threads=1, queues=queues)
    assert ran == sorted(map(list, plan))


def test_async_jobs_and_jobs_enqueued_by_name_keep_the_same_order(queue, make_queue, ran):
    @queue.job(name="later")
    async def later(value):
        ran.append(value)

    kinds = [later, make_queue().by_name("later")]
    plan = [[number % 3, number] for number in range(60)]
    queue.enqueue_many(kinds[n % 2].using(priority=p).prepare([p, n]) for p, n in plan)
    queue.drain(concurrency=1)
    assert ran == sorted(plan)


def test_an_urgent_job_overtakes_a_backlog_that_is_being_worked(queue, note, ran):
    gate = Gate()
    queue.job(gate.hold, name="first").enqueue()
    queue.enqueue_many([note.prepare("backlog")] * 20)
    with queue.running(threads=1), gate:
        wait_until(lambda: gate.inside)
        note.using(priority=-1).enqueue("urgent")
        gate.open()
        wait_until(lambda: len(ran) == 21)
    assert ran[0] == "urgent"


QUEUES = ["mail", "Mail", "mail_eu", "mailxeu", "mail%", "report", "größe", "default"]
SELECTIONS = {
    "*": QUEUES,
    "mail": ["mail"],
    "mail*": ["mail", "mail_eu", "mailxeu", "mail%"],
    "mail_*": ["mail_eu"],
    "mail%*,grö*": ["mail%", "größe"],
    "default, report, Mail": ["default", "report", "Mail"],
    "report,mail_eu,*": ["report", "mail_eu", "mail", "Mail", "mailxeu", "mail%", *QUEUES[-2:]],
    "-mail*,-default": ["Mail", "report", "größe"],
    "report,mail*,-mail,-mailx*": ["report", "mail_eu", "mail%"],
    "nothing,no*": [],
}


def test_a_worker_serves_exactly_the_selected_queues_in_the_order_listed(queue, note, ran):
    served = {}
    for selection in SELECTIONS:
        queue.enqueue_many(note.using(queue=name).prepare(name) for name in QUEUES)
        queue.drain(queues=selection, threads=1)
        served[selection] = ran.copy()
        assert queue.cancel_all() == len(QUEUES) - len(ran)
        ran.clear()
    assert served == SELECTIONS


def test_an_earlier_queue_is_emptied_first_whatever_the_priorities(queue, note, ran):
    queue.enqueue_many([note.using(queue="low", priority=-5).prepare("low")] * 30)
    queue.enqueue_many([note.using(queue="high", priority=5).prepare("high")] * 30)
    queue.drain(queues=["high", "low"], threads=1)
    assert ran == ["high"] * 30 + ["low"] * 30


def test_each_pool_has_its_own_threads_and_async_concurrency(queue):
    gates = {(name, kind): Gate() for name in ("serial", "wide", "rest") for kind in "da"}
    for (name, kind), gate in gates.items():
        job = queue.job(gate.hold if kind == "d" else gate.ahold, name=name + kind, queue=name)
        queue.enqueue_many([job.prepare()] * 10)
    limits = [1, 1, 2, 6, 3, 4]
    with queue.running(queues="serial:1;wide:2/6;-serial,-wide", threads=3, concurrency=4):
        try:
            wait_until(lambda: [gate.inside for gate in gates.values()] == limits)
            assert queue.counts()["claimed"] == sum(limits)
        finally:
            for gate in gates.values():
                gate.open()
        wait_until(lambda: census(queue) == {"finished": 60})
    assert [gate.most for gate in gates.values()] == limits


def test_a_paused_queue_takes_jobs_and_starts_none_until_it_is_resumed(queue, make_queue, note):
    operator = make_queue()
    operator.pause("mail")
    operator.pause("mail")
    held = [
        note.using(queue="mail", priority=-1).enqueue(),
        operator.by_name("note").using(queue="mail").enqueue(),
    ]
    for selection in ("*", "mail,Mail", "m*,M*"):
        note.using(queue="Mail").enqueue()
        assert queue.drain(queues=selection) == 1
    with queue.running():
        wait_for(queue, note.enqueue(), "finished")
        assert states(queue, *held) == ["ready", "ready"]
        operator.resume("mail")
        wait_until(lambda: states(queue, *held) == ["finished", "finished"])


def test_a_pause_lets_a_running_job_end_and_takes_back_those_claimed_ahead(queue, note, ran):
    @queue.job
    def pause_and_wait():
        queue.pause()
        # Once a later job has run, the worker has no claim in flight from before the pause.
        wait_for(queue, note.using(queue="other").enqueue("other"), "finished")
        wait_until(lambda: queue.counts()["claimed"] == 1)

    before, after = [note.prepare("before")] * 300, [note.prepare("after")] * 300
    queue.enqueue_many([*before, pause_and_wait.prepare(), *after])
    queue.drain(queues="default:1;other:1")
    assert census(queue) == {"finished": 302, "ready": 300}
    assert ran == ["before"] * 300 + ["other"]
    assert {job.attempts for job in queue.jobs(state="ready")} == {0}


def test_queues_lists_the_paused_and_those_with_live_jobs(queue, note, fail):
    note.using(queue="done").enqueue()
    fail.using(queue="b").enqueue()
    queue.drain()
    note.using(queue="b", delay=60).enqueue()
    note.using(queue="a").enqueue()
    queue.pause("empty")
    queue.resume("never paused")
    assert [
        (one.name, one.paused, {state: n for state, n in one.counts.items() if n})
        for one in queue.queues()
    ] == [
        ("a", False, {"ready": 1}),
        ("b", False, {"scheduled": 1, "failed": 1}),
        ("empty", True, {}),
    ]
