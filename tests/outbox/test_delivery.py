"""What reaches the receiver, and what its answers lead to."""

import asyncio
import json
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from firm_queue import JobNotFound, Limit, Retry
from firm_queue.outbox import Outbox
from firm_queue.outbox.courier import retry_after
from tests.harness.receiver import Receiver, Reply
from tests.harness.waiting import wait_until
from tests.queue.states import census

on_one_database = pytest.mark.only("sqlite")


def attempts(outbox, entry):
    return [(one.status, one.reason) for one in outbox.get(entry).attempts]


def test_a_request_commits_with_the_callers_rows_and_arrives_whole(queue, outbox, receiver, engine):
    with engine.connect() as conn:
        outbox.request("POST", receiver.url, json="undone", conn=conn)
        conn.rollback()
        entry = outbox.request(
            "post",
            f" {receiver.url}/orders/7?a=1#top\n",
            json={"total": Decimal("9.90"), "on": date(2030, 1, 2), "name": "Zoë"},
            query={"b": ["x y", 2], "c": True, "d": None},
            headers={"X-Shop": "north"},
            meta={"by": date(2030, 1, 1)},
            entity=("Order", 7),
            group="order-7",
            conn=conn,
        )
        conn.commit()
    receiver.replies = [Reply(201, [("X-Id", "9")], b'{"ok": true}')]
    assert queue.drain() == 1
    (got,) = receiver.requests
    assert (got.method, got.path) == ("POST", "/orders/7?a=1&b=x+y&b=2&c=true")
    assert json.loads(got.body) == {"total": "9.90", "on": "2030-01-02", "name": "Zoë"}
    assert (got.headers["content-type"], got.headers["x-shop"]) == ("application/json", "north")
    assert got.headers["host"] == receiver.url.removeprefix("http://")
    done = outbox.get(entry.id)
    assert (done.state, done.entity, done.group) == ("finished", "Order:7", "order-7")
    assert (done.meta, attempts(outbox, entry)) == ({"by": date(2030, 1, 1)}, [(201, "Created")])
    assert (done.response.json(), done.response.headers["x-id"]) == ({"ok": True}, "9")


@on_one_database
def test_each_kind_of_body_and_a_login_in_the_url(queue, outbox, receiver):
    login = receiver.url.replace("//", "//me:p%40ss@")
    for options in ({"body": bytes(range(256))}, {"body": "é"}, {"form": {"a": "1&2"}}, {}):
        outbox.request("PUT" if options else "GET", login, group="g", **options)
    queue.drain()
    assert [(one.body, one.headers.get("content-type")) for one in receiver.requests] == [
        (bytes(range(256)), None),
        ("é".encode(), "text/plain; charset=utf-8"),
        (b"a=1%262", "application/x-www-form-urlencoded"),
        (b"", None),
    ]
    assert {one.headers["authorization"] for one in receiver.requests} == {"Basic bWU6cEBzcw=="}
    assert len({one.port for one in receiver.requests}) == 1


def test_every_attempt_has_the_same_key_and_is_kept(queue, make_outbox, receiver):
    outbox = make_outbox(retry=Retry(6, backoff=0))
    receiver.replies = [Reply(408), Reply(429), Reply(503, reason="Resting"), lambda socket: None]

    async def main():
        entry = await outbox.arequest("POST", receiver.url, json=1)
        await queue.adrain()
        assert [one.attempts for one in await outbox.aentries()] == [
            (await outbox.aget(entry)).attempts
        ]
        return entry

    entry = asyncio.run(main())
    assert [one.headers["idempotency-key"] for one in receiver.requests] == [entry.id] * 5
    assert attempts(outbox, entry) == [
        (408, "Request Timeout"),
        (429, "Too Many Requests"),
        (503, "Resting"),
        (None, "The connection ended without a valid answer (RemoteProtocolError)"),
        (200, "OK"),
    ]
    assert queue.get(entry.id).failures[2].message == f"POST to {receiver.url}: 503 Resting"


@on_one_database
@pytest.mark.parametrize("status", [301, 307, 400, 401, 404, 410, 422])
def test_a_redirect_or_a_refusal_fails_at_once(queue, outbox, receiver, status):
    receiver.replies = [Reply(status, [("Location", f"{receiver.url}/elsewhere")])]
    entry = outbox.request("POST", receiver.url, headers={"Idempotency-Key": "mine"})
    queue.drain()
    assert (outbox.get(entry).state, len(receiver.requests)) == ("failed", 1)
    assert receiver.requests[0].headers["idempotency-key"] == "mine"


@on_one_database
def test_a_receiver_that_is_down_is_tried_until_the_attempts_run_out(queue, outbox):
    with Receiver() as gone:
        entry = outbox.request("POST", gone.url)
    queue.drain()
    assert outbox.get(entry).state == "failed"
    assert [("Refused" in reason) for _, reason in attempts(outbox, entry)] == [True] * 3


def test_retry_after_puts_the_next_attempt_off(queue, outbox, receiver):
    receiver.replies = [Reply(429, [("Retry-After", "120")])]
    entry = outbox.request("POST", receiver.url)
    queue.drain()
    job = queue.get(entry.id)
    assert (job.state, job.due_at - job.since) == ("scheduled", timedelta(seconds=120))


def test_retry_after_is_seconds_or_a_date_and_at_most_a_day():
    now = datetime(2030, 1, 1, tzinfo=UTC)
    later = format_datetime(now + timedelta(seconds=90), usegmt=True)
    values = [
        " 7 ",
        "1.5",
        later,
        "Mon, 01 Jan 2001 00:00:00 GMT",
        "9" * 400,
        "soon",
        "-1",
        "",
        "nan",
    ]
    waits = [retry_after({"retry-after": value}, now) for value in values]
    assert waits == [7, 1.5, 90, 0, 86400, None, None, None, None]


@on_one_database
def test_a_slow_or_endless_answer_is_cut_off(queue, make_outbox, receiver):
    def drip(head, piece, pause):
        def reply(socket):
            socket.write(head)
            while True:
                socket.write(piece)
                time.sleep(pause)

        return reply

    outbox, ok = make_outbox(timeout=0.5, response_limit="1KB"), b"HTTP/1.1 200 OK\r\n"
    receiver.replies = [
        drip(ok, b"X-A: 1\r\n", 0.05),
        drip(ok + b"\r\n", b"x" * 4000, 0),
        drip(ok + b"\r\n", b"y", 0.05),
    ]
    large, slow = (outbox.request("GET", receiver.url, group="g") for _ in range(2))
    queue.drain()
    assert attempts(outbox, large) == [(None, "No answer within 0.5 s"), (200, "OK")]
    assert (outbox.get(large).response.body, outbox.get(large).response.is_cut) == (
        b"x" * 1024,
        True,
    )
    assert (outbox.get(slow).state, outbox.get(slow).response.is_cut) == ("finished", True)


@pytest.mark.parametrize("is_async", [False, True])
def test_callbacks_are_jobs_that_outlast_their_entry(queue, make_outbox, receiver, is_async):
    heard = []

    def hear(entry):
        heard.append((entry.state, entry.meta["n"], len(entry.attempts), entry.response.body))

    async def ahear(entry):
        hear(entry)

    callback = ahear if is_async else hear
    outbox = make_outbox(on_success=callback, on_failure=callback)
    scripts = {b"0": [500, 200], b"1": [404], b"2": [500] * 3}
    receiver.answer = lambda request: Reply(
        scripts[request.body].pop(0), body=b"\xff" + request.body
    )
    queue.enqueue_many(
        outbox.prepare("POST", receiver.url, json=n, meta={"n": n}) for n in range(3)
    )
    assert queue.drain(retention=0) == 9
    assert sorted(heard) == [
        ("failed", 1, 1, b"\xff1"),
        ("failed", 2, 3, b"\xff2"),
        ("finished", 0, 2, b"\xff0"),
    ]


def test_a_failed_entry_holds_its_group_until_it_is_dealt_with(queue, outbox, receiver):
    receiver.replies = [Reply(400)]
    first, _ = (outbox.request("POST", receiver.url, json=n, group=7) for n in range(2))
    queue.drain()
    assert [one.state for one in outbox.entries(group=7)] == ["blocked", "failed"]
    assert queue.retry(first) == 1
    queue.drain()
    assert [one.body for one in receiver.requests] == [b"0", b"0", b"1"]
    assert attempts(outbox, first) == [(400, "Bad Request"), (200, "OK")]


def test_entries_are_listed_by_entity(queue, outbox, receiver):
    order = type("Order", (SimpleNamespace,), {})(id=7)
    mine = [outbox.request("POST", receiver.url, entity=one) for one in (order, ("Order", 7))]
    outbox.request("POST", receiver.url, entity=("Order", 70))
    Outbox(queue, "other", allow_private=True).request("POST", receiver.url, entity=order)
    job = queue.by_name("plain").using(labels="entity:Order:7").enqueue()
    assert outbox.entries(entity="Order:7") == mine[::-1]
    assert outbox.entries(entity=order, before=mine[1]) == mine[:1]
    assert outbox.entries(entity=order, state="failed") == []
    with pytest.raises(JobNotFound):
        outbox.get(job.id)


@on_one_database
def test_a_limit_can_go_by_the_host(queue, make_outbox, receiver):
    outbox = make_outbox(limits=Limit(label=lambda host: f"to-{host}", running=1))
    inside, most = [], []

    def answer(request):
        inside.append(1)
        most.append(len(inside))
        time.sleep(0.01)
        inside.pop()
        return Reply()

    receiver.answer = answer
    queue.enqueue_many([outbox.prepare("POST", receiver.url)] * 10)
    queue.drain()
    assert (census(queue), max(most)) == ({"finished": 10}, 1)


@on_one_database
def test_an_entry_that_was_never_sent_has_a_reason_and_a_callback(queue, make_outbox, receiver):
    heard = []
    outbox = make_outbox(
        credentials=lambda entry: entry.meta["missing"],
        on_failure=lambda entry: heard.append(entry.attempts[-1].reason),
    )
    outbox.request("POST", receiver.url, after=outbox.request("POST", receiver.url))
    with queue.running():
        wait_until(lambda: len(heard) == 2)
    assert sorted(reason[:30] for reason in heard) == [
        "It was not sent: It was to run",
        "It was not sent: KeyError",
    ]
