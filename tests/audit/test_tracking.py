import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from decimal import Decimal
from fractions import Fraction

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from firm_audit import AuditLog, BadReference, FirmError
from tests.audit import shop as models
from tests.audit.shop import Colour, State
from tests.audit.tampering import KEY
from tests.harness.drivers import ASYNC_DRIVERS, with_driver

pytestmark = pytest.mark.filterwarnings("ignore:.*Decimal objects natively")

HIDDEN = "[redacted]"


@pytest.fixture
def shop(engine):
    return models.create(engine)


@pytest.fixture
def session(engine, shop):
    with Session(engine) as session:
        yield session


def last(audit):
    event = audit.history(limit=1)[0]
    return event.action, event.data["before"], event.data["after"]


def test_an_objects_life_is_recorded_with_the_values_that_the_database_had(
    audit, shop, session, sql
):
    audit.track(shop.Order, exclude=["card_number"])
    session.add(order := shop.Order(card_number="4111", colour=Colour("red")))
    session.commit()
    row = {"id": 1, "user_id": None, "state": "new", "total": 0, "edits": 0, "colour": "red"}
    assert last(audit) == ("shop_order.created", None, row)

    order.state, order.total = State.PAID, shop.Order.total + 5  # both are expired
    session.commit()
    before, after = {"state": "new", "total": 0, "edits": 0}, {"state": "paid", "total": 5}
    assert last(audit) == ("shop_order.updated", before, after | {"edits": 1})

    session.expire_on_commit = False
    session.refresh(order)
    session.commit()
    sql(sa.text("UPDATE orders SET total = 7"))  # so the object is stale
    order.total = Decimal("9.90")
    session.add(shop.User(orders=[order]))
    session.commit()
    before, after = {"user_id": None, "total": 7}, {"user_id": 1, "total": Decimal("9.90")}
    assert last(audit)[1:] == (before | {"edits": 1}, after | {"edits": 2})

    order.state = State.PAID
    session.commit()
    session.delete(order)
    session.commit()
    assert last(audit) == ("shop_order.deleted", row | after | {"state": "paid", "edits": 2}, None)
    assert len(audit.history(subject=order)) == len(audit.history(subject=("ShopOrder", 1))) == 4


def test_events_roll_back_with_their_transaction_or_savepoint(audit, shop, session):
    audit.track(shop.Order)
    session.add(shop.Order(id=1))
    session.flush()
    session.rollback()
    session.add_all(shop.Order(id=number) for number in range(2, 300))
    with pytest.raises(sa.exc.IntegrityError), session.begin_nested():  # noqa: PT012
        session.add(shop.Order(id=300))
        session.flush()
        session.add_all([shop.Order(id=301), shop.Order(id=302, user_id=None, state=sa.null())])
    session.commit()
    found = [(event.subject.id, event.data["after"]["id"]) for event in audit.history(limit=999)]
    assert found[::-1] == [(str(key), key) for key in range(2, 300)]


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_an_async_session_is_tracked_without_blocking_its_loop(audit, shop, url, driver):
    fresh, threads = AuditLog(url, key=KEY, seal=False), []
    fresh.track(shop.Order)
    opener = fresh._database.connector.open
    fresh._database.connector.open = lambda: threads.append(threading.current_thread()) or opener()

    async def main():
        engine = create_async_engine(with_driver(url, driver), poolclass=sa.NullPool)
        async with AsyncSession(engine) as session:
            async with session.begin(), fresh.context(actor="first"):
                session.add(order := shop.Order())
            with fresh.context(actor="second"):
                order.state = State.PAID
            await session.commit()
            session.add(user := shop.User())
            await fresh.arecord("signed.up", actor=user, subject=order, conn=session)
            await session.delete(order)
            await session.commit()

    asyncio.run(main())
    fresh.close()
    assert [(event.action, event.actor) for event in audit.history(subject=("ShopOrder", 1))] == [
        ("shop_order.deleted", None),
        ("signed.up", ("User", 1)),
        ("shop_order.updated", "second"),
        ("shop_order.created", "first"),
    ]
    assert threads
    assert threading.main_thread() not in threads


@pytest.mark.only("sqlite", "postgresql")
def test_secrets_are_redacted_by_default_and_a_change_to_one_still_shows(
    audit, shop, session, tamper
):
    audit.track(shop.User, redact=["name", "settings.pin"], reveal="tokens_used")
    audit.track(shop.Staff, exclude=["kind"])
    audit.track(shop.Login)
    settings = {"theme": "dark", "pin": "s3cr", "apps": [{"accessToken": "s3cr", "token_id": 1}]}
    secret = dict.fromkeys(("name", "password_hash", "handle", "diary"), "s3cr")
    session.add(staff := shop.Staff(**secret, tokens_used=3, settings=settings, salary=1))
    session.commit()
    shown = {"theme": "dark", "pin": HIDDEN, "apps": [{"accessToken": HIDDEN, "token_id": 1}]}
    row = dict.fromkeys(secret, HIDDEN) | {"tokens_used": 3, "settings": shown, "salary": 1}
    assert last(audit) == ("staff.created", None, {"id": 1, **row})

    staff.settings["pin"] = "s3cr too"
    staff.password_hash, staff.salary = "s3cr too", 2
    session.commit()
    both = {"password_hash": HIDDEN, "settings": shown}
    assert last(audit)[1:] == (both | {"salary": 1}, both | {"salary": 2})

    session.add(login := shop.Login(token="s3cr", device=1))
    session.commit()
    assert [event.action for event in audit.history(subject=login)] == ["login.created"]
    assert "s3cr" not in str(tamper.rows())
    assert len(audit.history()) == 3


@pytest.mark.only("sqlite")
def test_a_change_belongs_to_the_context_in_which_it_was_made(audit, shop, session):
    audit.track(shop.Order)
    session.add_all(orders := [shop.Order(id=key) for key in range(1, 6)])
    with audit.context(actor="commits"):
        session.commit()
    session.autoflush = False
    with audit.context(actor="outer", correlation_id="r"):
        orders[0].total = 1
        with audit.context(actor="inner"):
            session.delete(orders[1])
    with audit.context(actor="rolled back"), Session(session.bind) as other:
        other.get(shop.Order, 5).total = 9
    orders[2].total = 1
    session.commit()
    with audit.context(actor="undone"):
        orders[3].total = 1
    session.rollback()
    orders[3].total = 2
    session.commit()

    found = [(int(one.subject.id), one.actor, one.correlation_id) for one in audit.history()]
    assert sorted(found[:4]) == [
        (1, "outer", "r"),
        (2, "inner", "r"),
        (3, None, None),
        (4, None, None),
    ]
    assert {actor for _, actor, _ in found[4:]} == {"commits"}


@pytest.mark.only("sqlite")
def test_the_last_real_change_decides_the_actor_in_any_thread(audit, shop, session):
    audit.track(shop.Order)
    session.add_all(orders := [shop.Order(id=key) for key in (1, 2, 3)])
    session.flush()

    def as_alice():
        with audit.context(actor="alice"):
            orders[0].total = orders[1].total = orders[2].total = 1

    with ThreadPoolExecutor(1) as thread:
        thread.submit(as_alice).result()
    session.autoflush = False
    session.refresh(orders[1])
    orders[1].total = 2
    with audit.context(actor="bob"):
        orders[0].total, orders[2].total = 1, 3
    session.commit()
    assert [event.actor for event in audit.history(limit=3)] == ["bob", None, "alice"]


@pytest.mark.only("sqlite")
def test_what_a_flush_changes_of_itself_goes_to_its_only_actor(audit, shop, session):
    audit.track(shop.Order)
    session.add_all(users := [shop.User(orders=[shop.Order()]) for _ in range(3)])
    session.commit()
    with session.begin(), audit.context(actor="alice"):
        session.delete(users[0])  # which sets its order's user_id to null
    assert (audit.history()[0].actor, last(audit)[2]["user_id"]) == ("alice", None)
    session.autoflush = False
    for user, actor in zip(users[1:], ("alice", "bob"), strict=True):
        with audit.context(actor=actor):
            user.orders.pop()
    session.commit()
    assert [event.actor for event in audit.history(limit=2)] == [None, None]


def test_only_a_change_that_the_database_makes_is_recorded(audit, shop, session, sql):
    audit.track(shop.User)
    session.add(user := shop.Staff(name="old", settings={"on": 0}))
    session.commit()
    assert user.name == "old"
    sql(sa.text("UPDATE users SET name = 'new'"))
    user.name = "new"
    session.commit()
    assert len(audit.history(subject=("User", 1))) == 1
    user.settings["on"] = False
    user.salary = 1
    session.commit()
    assert len(audit.history(subject=(shop.Staff, 1))) == 2
    assert last(audit)[2]["settings"]["on"] is False


@pytest.mark.only("sqlite")
def test_a_request_on_the_same_pooled_thread_does_not_lend_its_actor(audit, shop, session):
    audit.track(shop.Order)

    def other_request():
        with audit.context(actor="someone else"):
            pass

    with ThreadPoolExecutor(1) as thread:
        thread.submit(copy_context().run, session.add, shop.Order()).result()
        thread.submit(copy_context().run, other_request).result()
    session.commit()
    assert audit.history()[0].actor is None


@pytest.mark.only("sqlite")
def test_an_object_without_an_id_is_flushed_or_refused_and_never_a_null(audit, shop, session):
    with pytest.raises(BadReference, match="User has no id yet"):
        audit.record("a", subject=shop.User(), conn=session)
    session.add(user := shop.User())
    with pytest.raises(BadReference, match="conn="):
        audit.record("a", actor=user)
    with audit.context(actor=user):
        audit.record("a", conn=session)
    session.add(order := shop.Order())
    audit.record_many([{"action": "b", "subject": order}], conn=session)
    session.commit()
    session.close()
    audit.record("c", actor=user)  # expired and detached
    found = [(event.actor, event.subject) for event in audit.history()]
    assert found == [(("User", 1), None), (None, ("ShopOrder", 1)), (("User", 1), None)]


@pytest.mark.only("sqlite")
def test_a_change_that_cannot_be_recorded_does_not_happen(audit, shop, session):
    audit.track(shop.Login)
    session.add(shop.Login(token="a", device=1, extra={"third": Fraction(1, 3)}))
    with pytest.raises(FirmError, match=r"\['extra'\]\['third'\].*Fraction") as refusal:
        session.commit()
    assert "exclude=" in refusal.value.__notes__[0]
    session.rollback()
    assert session.scalars(sa.select(shop.Login)).all() == audit.history() == []
    session.add(shop.Login(token="a", device=1, extra=({2, 1}, float("inf"))))
    session.commit()
    assert last(audit)[2]["extra"] == [[1, 2], "inf"]


@pytest.mark.only("sqlite")
def test_track_checks_its_arguments_and_a_later_call_replaces_it(audit, shop, session):
    for arguments, complaint in [
        ({"model": dict}, "class that SQLAlchemy maps"),
        ({"model": shop.Order, "exclude": ["card_numbr"]}, "Did you mean 'card_number'"),
        ({"model": shop.Order, "redact": "id"}, "subject's id"),
    ]:
        with pytest.raises(FirmError, match=complaint):
            audit.track(**arguments)
    assert audit.track(audit.track(shop.Order), exclude="colour") is shop.Order
    for _ in range(2):
        session.add(shop.Order())
        session.commit()
        audit.untrack(shop.Order)
    assert ["colour" in event.data["after"] for event in audit.history()] == [False]
