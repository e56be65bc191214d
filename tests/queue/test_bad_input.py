"""Mistakes that are refused before the database is so much as opened."""

import asyncio
import enum
import functools
import inspect
import itertools
from datetime import UTC, date, datetime

import pytest

from firm_core.errors import ConfigurationError, UnknownOption, UnstorableValue
from firm_queue import BadArguments, Limit, Queue, Retry, Snooze


class Color(enum.Enum):
    RED = "red"


def send(order, /, copies=1, *extra, color: Color = Color.RED, note=None):
    """Send it."""
    return order, copies


def generator(job):
    yield


async def async_generator(job):
    yield


@pytest.fixture
def job(untouched):
    return untouched.job(send, name="send")


def test_a_job_is_still_its_function(untouched):
    job = untouched.job(send)
    assert job(1, copies=2) == (1, 2)
    assert (job.name, job.__doc__) == (f"{__name__}.send", "Send it.")
    assert inspect.signature(job) == inspect.signature(send)


def test_a_name_belongs_to_one_function_unless_that_is_defined_anew(untouched):
    def define(body):
        namespace = {"__name__": "shop"}
        exec(f"def job(): return {body}", namespace)
        return untouched.job(namespace["job"])

    define(1)
    assert define(2) is untouched.by_name("shop.job")
    with pytest.raises(ConfigurationError, match=r"Two jobs have the name 'shop\.job'"):
        untouched.job(send, name="shop.job")


def test_two_closures_from_one_factory_need_names_of_their_own(untouched):
    def make(number):
        @untouched.job
        def job():
            return number

    make(1)
    with pytest.raises(ConfigurationError, match="with name="):
        make(2)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("send", r"@queue\.job\(name=\.\.\.\)"),
        (Color, "A job is a function"),
        (generator, "is a generator"),
        (async_generator, "is a generator"),
        (lambda: None, "no name of its own"),
        (functools.partial(send, 1), "no name of its own"),
    ],
)
def test_what_cannot_be_a_job_is_refused_where_it_is_defined(untouched, function, message):
    with pytest.raises(ConfigurationError, match=message):
        untouched.job(function)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "missing a required .*argument: 'order'"),
        ((), {"order": 1}, "'order'"),
        ((1, 2), {"copies": 3}, "multiple values for argument 'copies'"),
        ((1,), {"colour": 3}, "unexpected keyword argument 'colour'"),
    ],
)
def test_a_call_that_does_not_fit_the_signature_is_refused(untouched, job, args, kwargs, message):
    job.prepare(1, 2, note=3)
    calls = [job.enqueue, job.prepare, untouched.by_name("send").using(delay=1).enqueue]
    for call in [*calls, lambda *args, **kwargs: asyncio.run(job.aenqueue(*args, **kwargs))]:
        with pytest.raises(BadArguments, match=rf"^send\(order, copies, .*{message}"):
            call(*args, **kwargs)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((object(),), {}, "send: order cannot be stored: object is not JSON"),
        ((1, [{"a": (1,)}]), {}, r"send: copies\[0\]\['a'\] cannot be stored: a tuple"),
        ((1, 2, 3, {4}), {}, r"send: extra\[1\] cannot be stored"),
        ((1,), {"note": Color.RED}, "send: note cannot be stored: .* needs an annotation"),
        ((1,), {"color": "red"}, "send: color cannot be stored: this str would come back as Color"),
        ((1,), {"color": ["x" * 2**19] * 3}, "send: color cannot be stored: .* 1,048,576 bytes"),
        (("\ud800",), {}, "send: order cannot be stored: .* surrogate"),
        ((10**5000,), {}, "send: order cannot be stored: .* digits"),
        (("x" * 2**20,), {}, "send: order cannot be stored: .* 1,048,576 bytes"),
        (("é" * 2**19,), {}, "send: the arguments cannot be stored: .* 1,048,576 bytes"),
    ],
)
def test_an_argument_that_cannot_be_stored_is_named(job, args, kwargs, message):
    with pytest.raises(UnstorableValue, match=message):
        job.enqueue(*args, **kwargs)


def test_an_argument_may_be_nested_100_deep_and_no_more(job):
    value = functools.reduce(lambda inner, _: [inner], range(100), None)
    job.prepare(value)
    with pytest.raises(UnstorableValue, match=r"send: order\[0\].* over 100 deep"):
        job.enqueue([value])


def test_one_bad_job_stops_a_whole_bulk_enqueue(untouched, job):
    with pytest.raises(UnstorableValue):
        untouched.enqueue_many(job.prepare(value) for value in [*range(25_000), object()])
    with pytest.raises(BadArguments, match=r"job\.prepare\(\.\.\.\)` returns, not tuple"):
        untouched.enqueue_many([job.prepare(1), job(1)])
    with pytest.raises(ConfigurationError, match="pass conn= to enqueue_many"):
        job.using(conn=object()).prepare(1)


@pytest.mark.parametrize(
    ("option", "values", "message"),
    [
        ("queue", ["", "x" * 101], "1 to 100 characters"),
        ("queue", ["a\n", "a ", "a\0", "\ud800"], "no control character"),
        ("queue", ["a*", "a,b", "a;b", "a:1", "-a"], "select queues"),
        ("queue", [1, b"a", ["a"]], "must be text"),
        ("priority", [2**31, 1.0, "1", True], "whole number of 32 bits"),
        ("labels", [[""], ["x" * 201], [1], 1, b"a"], "The label"),
        ("labels", [{"tenant": "acme"}], "list of text"),
        ("labels", [list("abcdefghijklmnopqrstu"), map(str, itertools.count())], "at most 20"),
        ("delay", [-1, float("nan"), 1e300, "soon", datetime.now(UTC)], "must be a duration"),
        ("at", [datetime(2030, 1, 1), date.max, 60, datetime.max.replace(tzinfo=UTC)], "time zone"),
    ],
)
@pytest.mark.timeout(10)
def test_a_bad_value_of_an_option_is_refused(job, option, values, message):
    for value in values:
        with pytest.raises(ConfigurationError, match=message):
            job.using(**{option: value})


@pytest.mark.parametrize(
    ("mistake", "nearest"),
    [
        (lambda queue: Queue(thread=1), "threads"),
        (lambda queue: Queue(database_url="x"), "database"),
        (lambda queue: Queue(on_eror=print), "on_error"),
        (lambda queue: queue.running(queue="a"), "queues"),
        (lambda queue: queue.drain(concurency=1), "concurrency"),
        (lambda queue: queue.job(retries=3), "retry"),
        (lambda queue: queue.job(send, priorty=3), "priority"),
        (lambda queue: queue.by_name("a").using(label="x"), "labels"),
        (lambda queue: queue.by_name("a").using(con=1), "conn"),
        (lambda queue: Retry(max_attempts=3), "attempts"),
        (lambda queue: queue.on("job_fail"), "job_failed"),
        (lambda queue: queue.jobs(status="failed"), "state"),
        (lambda queue: queue.jobs(state="canceled"), "cancelled"),
        (lambda queue: queue.cancel_all(lable=None), "label"),
    ],
)
def test_an_unknown_name_is_an_error_with_the_nearest(untouched, mistake, nearest):
    with pytest.raises(UnknownOption, match=f"Did you mean '{nearest}'"):
        mistake(untouched)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda queue: queue.job(send, name=""), "job name '' must have"),
        (lambda queue: queue.job(send, queue="a*"), "cannot hold"),
        (lambda queue: queue.job(send, retry=True), "retry must be a Retry"),
        (lambda queue: queue.job(send, retry=Retry), "retry must be a Retry"),
        (lambda queue: queue.job(send, discard_on=KeyError()), "discard_on must be .* classes"),
        (lambda queue: queue.job(send, on_failure=lambda error: 1), r"of \(job, error\)"),
        (lambda queue: Retry(attempts=0), "attempts must be"),
        (lambda queue: Retry(on="TimeoutError"), "on must be"),
        (lambda queue: Retry(backoff=-1), "backoff must be"),
        (lambda queue: Retry(max_backoff=None), "max_backoff must be"),
        (lambda queue: Retry(jitter=2), "jitter must be"),
        (lambda queue: Snooze(-1), "delay must be"),
        (lambda queue: queue.by_name("a\nb"), "no control character"),
        (lambda queue: queue.by_name("a").using(delay=1, at=datetime.now(UTC)), "not both"),
        (lambda queue: queue.on("job_failed")(lambda: None), r"function of \(event\)"),
        (lambda queue: queue.around_run(print), "must be a generator"),
        (lambda queue: queue.around_run(lambda: (yield)), r"function of \(job\)"),
        (lambda queue: queue.around_enqueue(async_generator), "must be a generator"),
        (lambda queue: queue.pause("mail*"), "cannot hold"),
        (lambda queue: queue.jobs(limit=0), "limit must be"),
        (lambda queue: queue.jobs(limit=10**6), "before="),
        (lambda queue: queue.jobs(before="yesterday"), "before must be a job"),
        (lambda queue: queue.retry_all(state="finished"), "not finished ones"),
        (lambda queue: queue.cancel_all(label=""), "must have"),
        (lambda queue: queue.cancel(queue.job(send)), "jobs or their ids, not JobDefinition"),
        (lambda queue: queue.retry([None]), "jobs or their ids, not NoneType"),
        (lambda queue: queue.running(processes=2), "firm queue start"),
        (lambda queue: queue.running(pool_size=2), r"pass it to Queue\(\)"),
    ],
)
def test_a_mistake_is_refused_with_what_to_do(untouched, mistake, message):
    with pytest.raises(ConfigurationError, match=message):
        mistake(untouched)


@pytest.mark.parametrize(
    ("queues", "message"),
    [
        ("", "at least one queue"),
        ([], "at least one queue"),
        (5, "at least one queue"),
        ("a,,b", "1 to 100 characters"),
        ("*mail", "cannot hold"),
        ("+a,b", "cannot hold"),
        ("a:0", "thread count"),
        ("a:1,b:2", "thread count"),
        ("a:1/x", "async concurrency"),
        ("-a,b", "give each a minus"),
        ("-*", "would never be served"),
        ("mail,-ma*", "would never be served"),
    ],
)
def test_a_selection_of_queues_that_cannot_mean_what_it_says_is_refused(queues, message):
    with pytest.raises(ConfigurationError, match=f"^queues cannot be .*{message}"):
        Queue(queues=queues)


def test_an_annotation_may_name_what_only_a_type_checker_imports(queue):
    type Money = Unimported | int  # noqa: F821

    @queue.job(limits=Limit(label=lambda to: to, running=1))
    def pay(amount: Money, to: Unimported) -> Unimported:  # noqa: F821
        return amount

    job = pay.enqueue(1, "ann")
    queue.drain()
    assert job.result(timeout=0) == 1
