"""The commands of `firm queue` that need only a database."""

from dataclasses import asdict
from datetime import date, datetime

import pytest
import sqlalchemy as sa

from firm_queue import Retry
from tests.harness.command_line import firm, firm_json, table
from tests.harness.waiting import wait_until
from tests.queue.states import census, states

on_one_database = pytest.mark.only("sqlite")


@pytest.fixture(autouse=True)
def _database_from_environment(_no_settings_from_environment, url, monkeypatch):
    monkeypatch.setenv("FIRM_DATABASE_URL", url)


@pytest.fixture
def failed(queue, fail):
    job = queue.job(fail.function, name="shop.fail", retry=Retry(2, backoff=0), queue="mail")
    enqueued = job.using(labels=["a", "b"]).enqueue("no stock\nforged\x1b[2K")
    queue.drain()
    return queue.get(enqueued)


def test_counts_and_queues_print_a_table_or_json(queue, note, failed):
    note.enqueue()
    firm("queue", "pause", "mail")
    assert firm_json("queue", "counts") == queue.counts()
    assert table("queue", "counts") == [
        ["STATE", "JOBS"],
        *([state, str(count)] for state, count in queue.counts().items()),
    ]
    head, default, mail = table("queue", "queues")
    assert " ".join(head) == "NAME PAUSED SCHEDULED READY BLOCKED CLAIMED FAILED LATENCY WORKERS"
    assert (default[:7], mail) == (["default", "no", *"01000"], ["mail", "yes", *"00001", "0"])
    assert firm_json("queue", "queues")[0]["latency"] > 0


def test_workers_prints_those_that_are_running(queue):
    with queue.running(queues="mail"):
        (worker,) = wait_until(queue.workers)
        (listed,), (heading, row) = firm_json("queue", "workers"), table("queue", "workers")
    assert listed.keys() == asdict(worker).keys()
    assert datetime.fromisoformat(listed["started_at"]) == worker.started_at
    assert heading[:4] == ["ID", "HOSTNAME", "PID", "QUEUES"]
    assert row[:4] == [worker.id, worker.hostname, str(worker.pid), "mail"]


@on_one_database
@pytest.mark.parametrize(
    ("command", "words"), [("list", "No job"), ("queues", "No queue"), ("workers", "No worker")]
)
def test_an_empty_list_is_a_sentence_or_an_empty_array(command, words):
    assert firm("queue", command).stdout.startswith(words)
    assert firm_json("queue", command) == []


@on_one_database
def test_list_prints_one_line_a_job_with_why_it_failed(note, failed):
    ready = note.enqueue("secret")
    heading, first, second = table("queue", "list")
    assert heading == ["ID", "NAME", "STATE", "QUEUE", "PRIORITY", "ATTEMPTS", "SINCE", "NOTE"]
    assert first[:6] == [ready.id, "note", "ready", "default", "0", "0"]
    assert second[:6] == [failed.id, "shop.fail", "failed", "mail", "0", "2"]
    assert second[8:] == ["ValueError:", "no", "stock\\nforged\\x1b[2K"]


@on_one_database
def test_list_filters_and_pages(note, failed):
    ready = note.enqueue()

    def ids(*flags):
        return [job["id"] for job in firm_json("queue", "list", *flags)]

    assert ids() == [ready.id, failed.id]
    assert ids("--limit", "1") == ids("--state", "ready") == ids("--name", "note") == [ready.id]
    assert ids("--before", ready.id) == ids("--queue", "mail") == ids("--label", "b") == [failed.id]


def test_show_prints_the_job_and_each_traceback(failed):
    text = firm("queue", "show", failed.id).stdout
    assert ["labels", "a,", "b"] in [line.split() for line in text.splitlines()]
    assert text.count("Traceback") == text.count("\nAttempt ") == 2
    assert "\nforged" not in text
    assert "stock\\nforged\\x1b[2K" in text
    shown = firm_json("queue", "show", failed.id)
    assert (shown["state"], shown["args"], shown["kwargs"]) == ("failed", [*failed.args], {})
    assert datetime.fromisoformat(shown["enqueued_at"]) == failed.enqueued_at
    assert [one["traceback"] for one in shown["failures"]] == [
        one.traceback for one in failed.failures
    ]


def test_retry_discard_and_cancel_take_ids_or_filters_or_all(queue, fail):
    jobs = [fail.using(queue=name).enqueue() for name in "aabc"]
    queue.drain()
    assert firm("queue", "retry", jobs[2].id, jobs[2].id).stdout == "Retried 1 job.\n"
    assert firm("queue", "discard", "--queue", "a").stdout == "Discarded 2 jobs.\n"
    assert states(queue, *jobs) == ["discarded", "discarded", "ready", "failed"]
    assert firm_json("queue", "retry", "--all") == {"retried": 1, "unchanged": []}
    assert firm_json("queue", "cancel", "--all") == {"cancelled": 2, "unchanged": []}
    assert (
        firm("queue", "retry", "--state", "cancelled", "--name", "x").stdout == "Retried 0 jobs.\n"
    )


@on_one_database
def test_an_id_that_cannot_be_changed_is_explained_and_the_rest_are_changed(queue, note, failed):
    arguments = ("queue", "cancel", failed.id, "nonsense", note.enqueue().id)
    assert firm_json(*arguments, status=1) == {"cancelled": 1, "unchanged": [failed.id, "nonsense"]}
    errors = firm(*arguments, status=1).stderr
    assert f"Job {failed.id} is failed, so it cannot be cancelled." in errors
    assert "No job has the id 'nonsense'" in errors


@on_one_database
def test_enqueue_adds_a_job_by_name_and_prints_its_id(queue):
    printed = firm(
        *("queue", "enqueue", "shop.send", "--args", '[1, "a"]', "--kwargs", '{"self": null}'),
        *("--queue", "mail", "--priority", "-3", "--delay", "5m", "--label", "a", "--label", "b"),
    )
    job = queue.get(printed.stdout)
    assert (job.name, job.args, job.kwargs) == ("shop.send", (1, "a"), {"self": None})
    assert (job.queue, job.priority, job.labels) == ("mail", -3, ("a", "b"))
    assert (job.due_at - job.enqueued_at).total_seconds() == 300


@on_one_database
def test_enqueue_reads_arguments_as_show_prints_them(queue, note):
    shown = firm_json("queue", "show", note.enqueue(date.min).id)
    assert shown["args"] == [{"$t": "date", "v": "0001-01-01"}]
    again = firm_json("queue", "enqueue", "note", "--args", str(shown["args"]).replace("'", '"'))
    assert queue.get(again["id"]).args == (date.min,)


@on_one_database
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["retry"], 2, "either job ids, or filters or --all"),
        (["discard", "1", "--all"], 2, "either job ids, or filters or --all"),
        (["cancel", "--queue", ""], 1, "must have 1 to 100 characters"),
        (["cancel", "--state", "failed"], 1, "not failed ones"),
        (["list", "--state", "faild"], 1, "Did you mean 'failed'?"),
        (["list", "--limit", "0"], 1, "limit must be"),
        (["show", "1"], 1, "No job has the id '1'"),
        (["pause", "*"], 1, "cannot hold"),
        (["enqueue", "a", "--args", "[1"], 2, "--args: it is not JSON"),
        (["enqueue", "a", "--args", "[NaN]"], 2, "--args: it is not JSON"),
        (["enqueue", "a", "--args", "[" * 100_000], 2, "--args: it is not JSON"),
        (["enqueue", "a", "--args", '[{"$t": "os.system"}]'], 2, '"$t"'),
        (["enqueue", "a", "--kwargs", "[]"], 2, "must look like"),
        (["enqueue", "a", "--delay", "soon"], 1, "delay must be"),
        (["counts", "--database-url", "shop"], 1, "database URL"),
    ],
    ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "",
)
def test_a_mistake_is_a_message_on_standard_error(queue, note, arguments, status, message):
    note.enqueue()
    result = firm("queue", *arguments, status=status)
    assert message in result.stderr
    assert (result.stdout, census(queue)) == ("", {"ready": 1})


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_a_database_without_tables_is_told_to_migrate_and_its_password_is_hidden(url):
    errors = firm("queue", "counts", status=1).stderr
    assert "Run `firm migrate`" in errors
    assert f":{sa.make_url(url).password}@" not in errors
