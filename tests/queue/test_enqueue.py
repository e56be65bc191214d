import asyncio
import enum
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest

from firm_core.errors import DatabaseError
from firm_queue import current_job
from firm_queue.model.arguments import SIZE_LIMIT
from tests.queue.states import census, states, wait_for

AWKWARD = ["null", "NULL", "0", "it's", '"q"', "a\\b\\", "%s %(id)s :id ? $1", "Größe 🙂", "{a,b}"]


class Speed(enum.Enum):
    FAST = 1


@dataclass
class Parcel:
    weight: Decimal
    speed: Speed


class Address(pydantic.BaseModel):
    city: str


def test_an_enqueued_job_waits_then_runs_once(queue, note, ran):
    job = note.enqueue(42)
    stored = queue.get(job.id)
    for one in (job, stored):
        assert (one.name, one.state, one.queue, one.priority) == ("note", "ready", "default", 0)
        assert (one.args, one.kwargs, one.labels, one.attempts) == ((42,), {}, (), 0)
        assert abs(one.enqueued_at - datetime.now(UTC)) < timedelta(minutes=1)
    assert ran == []
    assert (queue.drain(), queue.drain()) == (1, 0)
    assert ran == [42]
    assert (queue.get(job).state, queue.get(job).attempts) == ("finished", 1)


def test_values_reach_the_job_as_they_were_given_by_every_path(queue, note, ran):
    value = {
        "text": [*AWKWARD, "\0\n\t", "\\u0000"],
        "numbers": [2**70, -0.0, 1e-300, True, None, Decimal("1.10")],
        "times": [datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))],
        "$t": [date.max, timedelta(days=-1), uuid4(), b"\0\xff"],
    }
    jobs = [
        note.enqueue(value),
        note.using(labels="x").enqueue(value=value),
        *queue.enqueue_many([note.prepare(value)] * 60),
    ]
    queue.drain()
    assert list(map(repr, ran)) == [repr(value)] * 62
    assert repr(queue.get(jobs[0]).args) == repr((value,))


def test_enums_dataclasses_and_models_are_rebuilt_for_every_kind_of_parameter(queue, ran):
    @queue.job
    def ship(parcel: Parcel, /, *speeds: Speed, to: Address | None, **sizes: tuple[int, int]):
        ran.append((parcel, speeds, to, sizes))

    parcel, address = Parcel(Decimal("2.50"), Speed.FAST), Address(city="Köln")
    ship.enqueue(parcel, Speed.FAST, Speed.FAST, to=address, parcel=(1, 2))
    queue.drain()
    assert ran == [(parcel, (Speed.FAST, Speed.FAST), address, {"parcel": (1, 2)})]


def test_arguments_at_the_size_limit_are_stored_whole(queue, note, ran):
    backslashes = "\\" * (SIZE_LIMIT // 2 - 10)  # each layer of escaping doubles them
    note.enqueue(backslashes)
    queue.enqueue_many(note.prepare(backslashes) for _ in range(5))
    queue.drain()
    assert [text == backslashes for text in ran] == [True] * 6


def test_using_lays_options_over_the_definitions_and_leaves_it_as_it_was(queue):
    job = queue.job(lambda: None, name="job", queue="mail", priority=5, labels="billing")

    def placing(enqueuer):
        stored = queue.get(enqueuer.enqueue())
        return stored.queue, stored.priority, stored.labels

    changed = job.using(queue="bulk", labels=["eu", "billing"]).using(priority=1 - 2**31)
    assert placing(changed) == ("bulk", 1 - 2**31, ("billing", "eu"))
    assert placing(job) == placing(job.using(queue=None)) == ("mail", 5, ("billing",))


def test_names_queues_and_labels_are_exact_text_up_to_their_longest(queue, ran):
    names = [*AWKWARD, "Null", "a", "á", "🙂", "🙃", "🙂" * 100]
    for name in names:
        job = queue.job(lambda: ran.append(current_job().labels), name=name * 2)
        job = job.using(queue=name.replace(",", "").replace(":", ""))
        job.enqueue()
        job.using(labels=name).enqueue()
    for name in names:
        labelled, plain = queue.jobs(name=name * 2)
        assert queue.jobs(queue=plain.queue) == [labelled, plain]
        assert queue.jobs(label=name) == [labelled]
        assert plain.queue == name.replace(",", "").replace(":", "")
    queue.drain(threads=1)
    assert ran == [labels for name in names for labels in [(), (name,)]]


def test_arguments_may_share_their_names_with_options(queue, ran):
    job = queue.job(lambda **kwargs: ran.append(kwargs), name="job")
    kwargs = {"self": 1, "queue": "other", "delay": 100, "conn": 3, "$t": 4}
    assert job.enqueue(**kwargs).queue == "default"
    queue.drain()
    assert ran == [kwargs]


def test_a_delayed_job_is_scheduled_for_the_time_that_was_asked_for(queue, note):
    moment = datetime(2999, 7, 1, 9, 0, 0, 123456, tzinfo=ZoneInfo("Asia/Tokyo"))
    jobs = [
        note.using(delay=300).enqueue(),
        note.using(at=moment).using(delay=timedelta(minutes=5)).enqueue(),
        note.using(delay=1).using(at=moment).enqueue(),
    ]
    assert queue.drain() == 0
    assert [queue.get(job) for job in jobs] == jobs
    assert [job.state for job in jobs] == ["scheduled"] * 3
    assert [job.due_at - job.enqueued_at for job in jobs[:2]] == [timedelta(minutes=5)] * 2
    assert jobs[2].due_at == moment


def test_a_time_that_has_passed_means_now(queue, note):
    past = datetime.min.replace(tzinfo=UTC)
    jobs = [note.using(at=past).enqueue(), note.using(delay=0).enqueue()]
    assert states(queue, *jobs) == [job.state for job in jobs] == ["ready", "ready"]


def test_a_delayed_job_runs_when_it_is_due_and_not_before(queue, ran):
    job = queue.job(lambda: ran.append(datetime.now(UTC)), name="job")
    with queue.running():
        delayed = job.using(delay=0.3).enqueue()
        wait_for(queue, delayed, "finished")
    assert ran[0] >= delayed.due_at


def test_a_bulk_enqueue_returns_its_jobs_in_order_each_with_its_own_options(queue, note):
    kinds = [note, note.using(delay=60), note.using(queue="other", priority=3, labels=["a", "b"])]
    jobs = queue.enqueue_many(kinds[number % 3].prepare(number) for number in range(90))
    assert [job.args for job in jobs] == [(number,) for number in range(90)]
    assert queue.jobs()[::-1] == list(jobs) == [*jobs[:-1], jobs[-1]]
    assert census(queue) == {"scheduled": 30, "ready": 60}
    assert queue.enqueue_many([]) == []


def test_a_bulk_enqueue_may_pass_every_databases_limit_on_parameters(queue, note):
    jobs = queue.enqueue_many(note.prepare(number) for number in range(21_000))
    assert census(queue) == {"ready": 21_000}
    assert queue.get(jobs[-1]).args == (20_999,)


def test_a_bulk_enqueue_that_the_database_refuses_halfway_writes_nothing(queue, note, engine):
    with engine.begin() as conn:
        conn.exec_driver_sql("CREATE UNIQUE INDEX once ON firm_queue_ready_executions (priority)")
    big = "x" * (SIZE_LIMIT - 100)  # so that the first jobs are written before the last is met
    with pytest.raises(DatabaseError, match="refused the operation"):
        queue.enqueue_many(note.using(priority=p).prepare(big) for p in (1, 2, 3, 1))
    with engine.connect() as conn:
        assert conn.exec_driver_sql("SELECT count(*) FROM firm_queue_jobs").scalar() == 0
    assert census(queue) == {}


def test_a_process_without_the_code_enqueues_def_and_async_jobs_by_name(make_queue, note, ran):
    worker, producer = make_queue(), make_queue()
    worker.job(note.function, name="shop.plain")

    @worker.job(name="shop.later")
    async def later(value: Speed):
        ran.append(value)

    plain = producer.by_name("shop.plain")
    plain.using(queue="mail", labels="x").enqueue(value=1)
    producer.enqueue_many([plain.prepare(2)])
    asyncio.run(producer.by_name("shop.later").aenqueue(1))
    assert worker.drain() == 3
    assert set(ran) == {1, 2, Speed.FAST}


@pytest.mark.only("sqlite")
def test_by_name_uses_the_definition_when_it_is_there(queue):
    queue.job(lambda: None, name="job", queue="mail")
    assert queue.by_name("job").enqueue().queue == "mail"


@pytest.mark.only("sqlite")
def test_wrong_arguments_by_name_fail_the_job_visibly(queue, make_queue, note):
    job = make_queue().by_name("note").enqueue(1, 2, 3)
    queue.drain()
    assert queue.get(job).failures[0].error == "TypeError"


def test_threads_and_tasks_enqueue_through_one_queue_at_once(queue, note, ran):
    async def from_tasks():
        await asyncio.gather(
            *(note.aenqueue(number) for number in range(40, 80)),
            queue.aenqueue_many(note.prepare(number) for number in range(80, 100)),
        )

    with ThreadPoolExecutor(12) as threads:
        from_threads = threads.map(note.enqueue, range(40))
        asyncio.run(from_tasks())
        assert len({job.id for job in from_threads}) == 40
    queue.drain()
    assert sorted(ran) == list(range(100))


@pytest.mark.only("sqlite")
def test_the_event_loop_goes_on_while_an_async_enqueue_waits_for_the_database(queue, note, engine):
    async def main():
        with engine.connect() as other:
            other.exec_driver_sql("BEGIN IMMEDIATE")
            waiting = asyncio.gather(note.aenqueue(), queue.aenqueue_many([note.prepare()]))
            assert await queue.ajobs() == []
            assert not waiting.done()
        await waiting

    asyncio.run(main())
    assert census(queue) == {"ready": 2}


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("middleware", [False, True])
def test_an_async_bulk_enqueue_reads_its_input_off_the_event_loop(queue, note, middleware):
    if middleware:
        queue.around_enqueue(lambda jobs: (yield))
    (job,) = asyncio.run(queue.aenqueue_many(note.prepare(threading.get_ident()) for _ in [1]))
    assert job.args != (threading.get_ident(),)
