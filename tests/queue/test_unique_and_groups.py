import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import OperationalError

from firm_queue import Limit, Rate, Retry, Snooze, current_job
from firm_queue.store import uniques
from tests.harness.command_line import firm, firm_json
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, states, wait_for

SERVERS = pytest.mark.only("postgresql", "mariadb", "mysql")


def test_a_waiting_twin_is_returned_until_it_starts_or_is_cancelled(queue, note, fail, ran):
    unique = note.using(unique="k")
    with ThreadPoolExecutor(8) as threads:
        (first,) = {job.id for job in threads.map(unique.enqueue, ["first"] * 16)}
    twin = unique.using(priority=5).enqueue("second")
    assert (twin.id, twin.args, twin.priority, twin.unique) == (first, ("first",), 0, "k")
    others = [note.using(unique=key).prepare(key) for key in ("K", "k", "K")]
    bulk = queue.enqueue_many([*others, fail.using(unique="k").prepare()])
    assert [bulk[1].id, bulk[2].id, census(queue)] == [first, bulk[0].id, {"ready": 3}]

    queue.cancel(bulk[0])
    note.using(unique="K").enqueue("after cancel")
    queue.drain(threads=1)
    unique.enqueue("after run")
    queue.drain()
    assert ran == ["first", "after cancel", "after run"]


def test_a_debounce_replaces_the_arguments_and_the_time(queue, note, ran):
    debounced = note.using(unique="k", replace=True)
    first = debounced.enqueue(1)
    later = debounced.using(delay=60).enqueue(2)
    latest = debounced.using(delay=120).enqueue(3)
    assert {first.id, later.id, latest.id} == {queue.jobs()[0].id}
    assert (later.state, later.args, latest.due_at > later.due_at) == ("scheduled", (2,), True)
    assert queue.drain() == 0
    queue.enqueue_many([debounced.prepare(4), debounced.prepare("x" * 20_000)])
    assert (queue.drain(), ran) == (1, ["x" * 20_000])


def test_a_blocked_job_is_a_twin_and_heeds_a_debounce_when_it_is_called(make_queue, ran):
    def release(count):
        queue, limit = make_queue(), Limit(rate=Rate(count, per=60))
        return queue, queue.job(lambda value: ran.append(value), name="work", limits=limit)

    queue, work = release(1)
    work.enqueue("first")
    job = work.using(unique="k").enqueue(1)
    queue.drain()
    twin = work.using(unique="k", replace=True, delay=60).enqueue(2)
    assert (twin.id, twin.state) == (job.id, "blocked")
    release(5)[0].drain()
    assert (ran, queue.get(job).state, queue.get(job).args) == (["first"], "scheduled", (2,))


@SERVERS
def test_a_twin_does_not_start_before_the_caller_who_was_given_it_commits(queue, note, engine, ran):
    job = note.using(unique="k").enqueue("twin")
    with engine.connect() as conn:
        assert note.using(unique="k", conn=conn).enqueue("again").id == job.id
        with queue.running(threads=1):
            wait_for(queue, note.enqueue("other"), "finished")
            assert ran == ["other"]
            conn.commit()
            wait_for(queue, job, "finished")


@SERVERS
def test_a_twin_runs_though_some_caller_always_holds_it(queue, note, engine, ran):
    def enqueue_until_it_has_run(_):
        deadline = time.monotonic() + 20
        while not ran and time.monotonic() < deadline:
            try:
                with engine.begin() as conn:
                    note.using(unique="k", conn=conn).enqueue()
                    time.sleep(0.02)
            except OperationalError as error:
                if error.orig.args[0] != 1213:  # InnoDB's rare deadlock, which the docs state
                    raise
        return bool(ran)

    with ThreadPoolExecutor(4) as threads:
        callers = threads.map(enqueue_until_it_has_run, range(4))
        wait_until(queue.jobs)
        with queue.running():
            assert all(list(callers))


@pytest.mark.parametrize("is_callers", [False, True])
def test_a_key_that_a_worker_has_queued_for_is_free_again(queue, note, engine, ran, is_callers):
    first = note.using(unique="k").enqueue("first")
    key = uniques.key_of(note.name, "k")
    queue._database.write(lambda tx: uniques.queue_to_free(tx, key, first.id))

    with engine.begin() as conn:
        again = note.using(unique="k", conn=conn if is_callers else None)
        assert first.id != again.enqueue("second").id == again.enqueue("third").id

    assert (queue.drain(threads=1), ran) == (2, ["first", "second"])


@SERVERS
def test_a_debounce_from_an_old_snapshot_still_moves_its_twin(queue, note, engine, ran):
    with engine.begin() as conn:
        conn.exec_driver_sql("SELECT count(*) FROM firm_queue_jobs")
        job = note.using(unique="k", delay=3600).enqueue("old")
        assert note.using(unique="k", replace=True, conn=conn).enqueue("new").id == job.id
    assert queue.get(job).state == "ready"
    assert (queue.drain(), ran) == (1, ["new"])


def test_l6_a_running_unique_job_retries_while_its_twin_waits(queue, ran):
    gate = Gate()

    @queue.job(retry=Retry(2, backoff=0))
    def sync(name):
        gate.hold()
        ran.append(name)
        assert len(ran) > 1

    first = sync.using(unique="k").enqueue("first")
    with queue.running(threads=1), gate:
        wait_until(lambda: gate.inside)
        twin = sync.using(unique="k", delay=60).enqueue("twin")
        gate.open()
        wait_for(queue, first, "finished")
    assert sync.using(unique="k", replace=True).enqueue("twin").id == twin.id != first.id
    queue.drain()
    assert ran == ["first", "first", "twin"]


def test_a_group_runs_in_the_order_of_its_enqueues_whatever_else_differs(queue, note, ran):
    @queue.job
    async def awaited(value):
        ran.append(value)
        if ran.count(value) == 1:
            raise Snooze(0)

    note.using(group="g", priority=9, queue="slow").enqueue(1)
    awaited.using(group="g", priority=5).enqueue(2)
    queue.enqueue_many(note.using(group="g", priority=-n).prepare(n) for n in (3, 4, 5))
    delayed = note.using(group="g", delay=60).enqueue("delayed")
    note.using(group="g").enqueue(6)
    queue.drain()
    assert ran == [1, 2, 2, 3, 4, 5]
    queue.cancel(delayed)
    queue.drain()
    assert ran[6:] == [6]


def test_groups_run_beside_each_other(queue):
    gate = Gate()
    work = queue.job(lambda: current_job().group and gate.hold(), name="work")
    queue.enqueue_many(work.using(group=number % 3).prepare() for number in range(6))
    with queue.running(), gate:
        wait_until(lambda: gate.inside == 3 and census(queue) == {"claimed": 3, "blocked": 3})


def test_a_failed_job_visibly_holds_its_group_until_it_is_discarded(queue, note, fail, ran, url):
    head = fail.using(group="g").enqueue()
    on = ("--database-url", url)
    behind = firm("queue", "enqueue", "note", "--group", "g", "--unique", "u", *on).stdout.strip()
    for _ in range(2):
        assert queue.drain() == 1
        reason = f"the group 'g' is held by job {head.id}, which is failed: retry or discard"
        assert queue.get(behind).blocked_by.startswith(reason)
        assert queue.retry(head) == 1
    listed = firm_json("queue", "list", "--group", "g", *on)
    assert [(one["state"], one["group"]) for one in listed] == [("blocked", "g"), ("ready", "g")]
    queue.discard(head)
    queue.retry(head)  # it has lost its place
    queue.drain()
    assert states(queue, head, behind) == ["failed", "finished"]


@SERVERS
def test_a_job_that_commits_late_does_not_run_beside_its_groups_head(queue, engine):
    gate = Gate()
    work = queue.job(gate.hold, name="work").using(group="g")
    with engine.connect() as conn, queue.running(), gate:
        late = work.using(conn=conn).enqueue()
        wait_for(queue, work.enqueue(), "claimed")
        conn.commit()
        wait_for(queue, late, "blocked")
        gate.open()
        wait_for(queue, late, "finished")
