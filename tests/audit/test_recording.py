import asyncio
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from firm_audit import AuditLog, BadReference, FirmError, Ref
from tests.audit.tampering import KEY
from tests.harness.django import django_connection
from tests.harness.drivers import ASYNC_DRIVERS, SYNC_DRIVERS, with_driver

TEXT = "Größe 🙂 %s '\\ \0\n\ud800 "
DATA = {"when": date(2030, 1, 31), "sum": Decimal("9.90"), "raw": b"\xff", "big": 2**70, "é": 1.0}
FULL = {"actor": Ref("Büro", TEXT, name=TEXT), "data": DATA, "correlation_id": TEXT}
MANY = [{"action": "many", **FULL}] * 30


@dataclass
class Customer:
    id: object


def count_and_verify(audit):
    audit.seal()
    result = audit.verify()
    assert result.ok, result.problem
    return result.verified


def test_an_event_comes_back_as_it_was_given(audit):
    uid = audit.record("zählen", subject=("Invoice", 42), context={"ip": "::1"}, **FULL)
    audit.record_many([{"action": "bare"}, {"action": "large", "data": "x" * (2**20 - 2)}])

    large, bare, event = audit.history()
    assert (event.uid, event.action, event.correlation_id) == (uid, "zählen", TEXT)
    assert (event.actor.type, event.actor.id, event.actor.name) == ("Büro", TEXT, TEXT)
    assert event.subject == ("Invoice", 42)
    assert (repr(event.data), event.context) == (repr(DATA), {"ip": "::1"})
    assert abs(event.created_at - datetime.now(UTC)) < timedelta(minutes=1)
    assert (bare.actor, bare.subject, bare.data, bare.context) == (None, None, None, {})
    assert large.data == "x" * (2**20 - 2)
    assert count_and_verify(audit) == 3


@pytest.mark.only("sqlite")
def test_the_forms_of_an_actor_that_name_one_thing_find_each_other(audit):
    key = UUID(int=7)
    for forms in [
        [Customer(7), ("Customer", 7), ["Customer", "7"], (Customer, 7), Ref("Customer", 7, "A")],
        [Customer(key), ("Customer", str(key)), Ref.of(Customer(key), name="B")],
        [("Line", (1, "a")), ("Line", ("1", "a"))],
        ["Customer", Ref("Customer")],
    ]:
        audit.record_many({"action": "a", "actor": form} for form in forms)
        for form in forms:
            assert [event.actor for event in audit.history(actor=form)] == [form] * len(forms)
    assert (audit.history()[0].actor.id, str(audit.history()[0].actor)) == (None, "Customer")
    assert Ref("User", 7) != ("User", 8)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.only("sqlite")
def test_what_cannot_be_stored_exactly_is_refused_and_nothing_is_written(audit):
    for details, complaint in [
        ({"data": {"items": [(1, 2)]}}, r"data\['items'\]\[0\].*tuple"),
        ({"data": {1: 2}}, "keys must be str"),
        ({"data": float("nan")}, "finite"),
        ({"data": "x" * 2**20}, "size limit"),
        ({"data": nested(101)}, "nested"),
        ({"context": {"agent": "x" * 9000}}, "context.*size limit"),
        ({"context": "a"}, "must be a dict"),
        ({"actor": Customer(None)}, "Customer has no id yet"),
        ({"subject": ("Invoice", None)}, "Invoice has no id yet"),
        ({"subject": ("Invoice", "")}, "no id yet"),
        ({"subject": ("Line", (1, None))}, "no id yet"),
        ({"subject": ("Invoice", 1.5)}, "float"),
        ({"subject": ("Invoice", "é" * 300)}, "limit of 1,000"),
        ({"subject": (7, "Invoice")}, "type 7 must be text"),
        ({"actor": 42}, "actor must be an ORM object"),
        ({"actor": ""}, "1 to 200"),
        ({"correlation_id": ["a"]}, "correlation_id"),
        ({"acter": "cron"}, "Did you mean 'actor'"),
        ({"action": "line\nbreak"}, "control character"),
        ({"action": None}, "must be text"),
        ({"action": "audit.pruned"}, "records 'audit.pruned' of itself"),
    ]:
        entry = {"action": "a", **details}
        with pytest.raises(FirmError, match=complaint):
            audit.record(**entry)
        with pytest.raises(FirmError, match=complaint) as refusal:
            audit.record_many([*MANY * 50, entry])
        assert "event 1500" in refusal.value.__notes__[0]
    with pytest.raises(FirmError, match="takes dicts"):
        audit.record_many(["a"])
    with pytest.raises(BadReference, match="no id yet"):
        Ref("User", None)
    assert (audit.record_many([]), audit.history()) == (0, [])


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
def test_events_commit_and_roll_back_with_the_caller(audit, url, driver):
    with Session(sa.create_engine(with_driver(url, driver), poolclass=sa.NullPool)) as session:
        for end, expected in [(session.rollback, 0), (session.commit, 31)]:
            audit.record("one", conn=session, **FULL)
            audit.record_many(MANY, conn=session)
            assert audit.history() == []
            end()
            assert count_and_verify(audit) == expected


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_events_commit_and_roll_back_with_an_async_caller(audit, url, driver):
    async def main():
        engine = create_async_engine(with_driver(url, driver), poolclass=sa.NullPool)
        async with AsyncSession(engine) as session:
            for end, expected in [(session.rollback, 0), (session.commit, 31)]:
                await audit.arecord("one", conn=session, **FULL)
                await audit.arecord_many(MANY, conn=session)
                await end()
                assert await audit.aseal() == len(await audit.ahistory()) == expected
        await audit.arecord("own")
        await audit.arecord_many(MANY)
        assert (await audit.averify(await audit.acheckpoint())).verified == 62

    asyncio.run(main())


def test_events_commit_and_roll_back_with_django(audit, url):
    from django.db import transaction

    with django_connection(url) as connection:
        for rolls_back, expected in [(True, 0), (False, 31)]:
            with transaction.atomic(using=connection.alias):
                audit.record("one", conn=connection, **FULL)
                audit.record_many(MANY, conn=connection)
                transaction.set_rollback(rolls_back, using=connection.alias)
            assert count_and_verify(audit) == expected


def test_a_lost_reply_to_the_commit_makes_no_second_event_or_seal(make_audit, url, proxy):
    relay = proxy(url)
    audit = make_audit(relay.url)
    audit.history()
    relay.lose_reply_to(b"the-first")
    audit.record("the-first")
    for call in (lambda: audit.record_many(MANY), audit.seal):
        relay.lose_reply_to(b"COMMIT")
        call()
    assert count_and_verify(audit) == 31


@pytest.mark.only("sqlite")
def test_the_first_event_of_a_new_file_can_be_in_the_callers_transaction(url, engine):
    audit = AuditLog(url, key=KEY)
    with engine.begin() as conn:
        conn.exec_driver_sql("CREATE TABLE orders (id INTEGER)")
        conn.exec_driver_sql("INSERT INTO orders VALUES (1)")
        audit.record("first", conn=conn)
    audit.close()
    assert audit.verify().verified == 1
    with engine.begin() as conn, pytest.raises(sa.exc.DBAPIError, match="append-only"):
        conn.exec_driver_sql("DELETE FROM firm_audit_events")
    audit.close()


@pytest.mark.only("sqlite")
def test_a_context_supplies_what_an_event_leaves_out_and_inner_ones_add_to_it(audit):
    def last():
        event = audit.history()[0]
        return event.actor, event.correlation_id, event.context

    with audit.context(actor=("User", 1), correlation_id=7, context={"ip": "a", "path": "/"}):
        with audit.context(actor="cron", context={"ip": "b"}):
            audit.record_many([{"action": "a", "context": {"step": 1}}])
            assert last() == ("cron", "7", {"ip": "b", "path": "/", "step": 1})
        audit.record("a", correlation_id="own")
        assert last() == (("User", 1), "own", {"ip": "a", "path": "/"})
        (other := threading.Thread(target=audit.record, args=["a"])).start()
        other.join()
        assert last() == (None, None, {})
    audit.record("a")
    assert last() == (None, None, {})
    with pytest.raises(FirmError, match="context"):
        audit.context(context={"user": object()})


@pytest.mark.only("sqlite")
def test_each_task_has_its_own_context(audit):
    async def request(number):
        async with audit.context(actor=("User", number)):
            await asyncio.sleep(0.001)
            await audit.arecord("a", data=number)
            await audit.arecord_many([{"action": "a", "data": number}])

    async def main():
        await asyncio.gather(*map(request, range(10)))

    asyncio.run(main())
    assert [event.actor == ("User", event.data) for event in audit.history()] == [True] * 20
