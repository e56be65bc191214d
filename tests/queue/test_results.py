"""What a job returns, and how far it says that it is."""

import asyncio
import dataclasses
import enum
import pickle
import threading
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from firm_core.errors import ConfigurationError, UnstorableValue
from firm_queue import JobCancelled, JobFailed, JobNotFound, Progress, Retry, current_job
from tests.harness.command_line import firm, firm_json
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census


class Size(enum.Enum):
    SMALL = "s"


@dataclasses.dataclass
class Page:
    size: Size
    corner: tuple[int, int]


@pytest.fixture
def echo(queue):
    return queue.job(lambda value: value, name="echo")


def test_a_result_comes_back_equal_and_of_its_type(queue, echo):
    values = [None, 0, False, "", [], "naïve 🙂\0", b"\0\xff", Decimal("1.10"), 2**70]
    values += [{"at": [datetime(2030, 1, 1, tzinfo=UTC)]}, "x" * 1_000_000]
    jobs = queue.enqueue_many(map(echo.prepare, values))
    with queue.running():
        results = [job.result(timeout=30) for job in jobs]
    assert [(type(one), one) for one in results] == [(type(one), one) for one in values]


def test_many_large_results_are_written_together(queue):
    large = queue.job(lambda number: f"{number:02}" + '"' * 400_000, name="large")
    jobs = queue.enqueue_many(map(large.prepare, range(25)))
    assert queue.drain(threads=25) == 25
    assert [job.result()[:2] for job in jobs] == [f"{number:02}" for number in range(25)]


def test_an_async_job_has_a_result_and_it_is_rebuilt_from_the_annotation(queue, make_queue):
    @queue.job
    async def render() -> Page:
        return Page(Size.SMALL, (1, 2))

    async def main():
        async with queue.running():
            job = await render.aenqueue()
            assert await job.aresult(timeout=30) == Page(Size.SMALL, (1, 2))
            return job

    job = asyncio.run(main())
    assert make_queue().result(job.id) == {"size": "s", "corner": [1, 2]}


def test_a_result_waits_through_retries_and_then_raises_with_the_last_error(queue):
    @queue.job(retry=Retry(3, backoff=0.02))
    def flaky(good_attempt):
        if (attempt := current_job().attempt) != good_attempt:
            raise KeyError(f"attempt {attempt}")
        return attempt

    with queue.running():
        assert flaky.enqueue(3).result(30) == 3
        with pytest.raises(JobFailed, match="failed: KeyError: 'attempt 3'") as caught:
            flaky.enqueue(4).result(30)
    assert (caught.value.job.attempts, caught.value.failure.error) == (3, "KeyError")
    assert "raise KeyError" in caught.value.__notes__[0]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_there_is_no_result_of_a_job_that_waits_or_was_given_up_or_is_gone(queue, echo):
    job, other = echo.enqueue(1), echo.enqueue(2)
    with pytest.raises(TimeoutError, match=r"still ready after 0\.05 s"):
        job.result(timeout=0.05)
    with pytest.raises(TimeoutError):
        asyncio.run(job.aresult(timeout=0))
    assert (job.cancel(), asyncio.run(job.acancel())) == (True, False)
    with pytest.raises(JobCancelled):
        job.result()
    queue.discard(other)
    with pytest.raises(JobFailed, match="was discarded"):
        queue.get(other).result()
    last = echo.enqueue(3)
    with queue.running(retention=0):
        wait_until(lambda: census(queue) == {})
    for gone in (last, "nonsense"):
        with pytest.raises(JobNotFound):
            queue.result(gone)


@pytest.mark.parametrize(
    ("value", "reason"),
    [({"a": [object()]}, r"\['a'\]\[0\] cannot be stored"), ("x" * 2**21, "size limit")],
    ids=["object", "large"],
)
def test_a_result_that_cannot_be_stored_does_not_run_the_job_again(queue, caplog, value, reason):
    odd = queue.job(lambda: value, name="odd", retry=Retry(3, backoff=0))
    job, _ = odd.enqueue(), odd.enqueue()
    assert queue.drain() == 2
    assert census(queue) == {"finished": 2}
    with pytest.raises(UnstorableValue, match=reason):
        job.result()
    assert caplog.text.count("The result of odd") == 1


@pytest.mark.only("sqlite")
def test_a_snapshot_is_still_plain_data(queue, echo):
    job = echo.enqueue(1)
    assert dataclasses.asdict(job)["id"] == job.id
    copy = pickle.loads(pickle.dumps(job))
    assert copy == job
    with pytest.raises(ConfigurationError, match="by its id"):
        copy.result()


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_shows_while_the_job_runs_and_after(queue, statements, is_async):
    def report():
        for done in range(1, 20_001):
            current_job().progress(done, 40_000, "rows ✓")

    def work():
        report()
        gate.hold()
        current_job().progress(40_000, 40_000)

    async def awork():
        report()
        await gate.ahold()
        current_job().progress(40_000, 40_000)

    job = queue.job(awork if is_async else work, name="work").enqueue()
    assert queue.get(job).progress is None
    with queue.running(), Gate() as gate:
        wait_until(lambda: queue.get(job).progress == Progress(20_000, 40_000, "rows ✓"))
        assert queue.get(job).progress.fraction == 0.5
        gate.open()
        job.result(30)
    assert queue.jobs()[0].progress == Progress(40_000, 40_000)
    assert sum("INTO firm_queue_notes" in sql for sql in statements) < 50


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("bad", [("half",), (float("nan"),), (1, "rows"), (None,)])
def test_progress_that_is_no_number_is_refused(queue, bad):
    job = queue.job(lambda: current_job().progress(*bad), name="bad").enqueue()
    queue.drain()
    assert "finite numbers" in queue.get(job).failures[0].message


def test_a_job_that_uses_none_of_this_writes_and_reads_nothing_for_it(queue, note, statements):
    queue.enqueue_many(note.prepare(number) for number in range(500))
    queue.drain()
    theirs = ("firm_queue_notes", "INTO firm_queue_batch", "firm_queue_dependencies.after_id")
    assert [sql for sql in statements if any(part in sql for part in theirs)] == []


def test_the_command_prints_a_result_or_the_error(queue, echo, fail, url):
    def command(*arguments, status=0):
        return firm("queue", *arguments, "--database-url", url, status=status).output

    reporter = queue.job(lambda: current_job().progress(3, 4, "so far"), name="reporter")
    good, bad, shown = echo.enqueue({"a": [1]}), fail.enqueue(), reporter.enqueue()
    assert "still ready" in command("result", good.id, "--timeout", "10ms", status=1)
    threading.Timer(0.05, queue.drain).start()
    assert command("result", good.id) == '{"a":[1]}\n'
    assert "ValueError: broken" in command("result", bad.id, status=1)
    assert command("result", shown.id) == "null\n"
    assert "3 of 4: so far" in command("show", shown.id)
    assert firm_json("queue", "show", shown.id, "--database-url", url)["progress"]["done"] == 3
    wait_until(lambda: not queue.workers())
