import asyncio

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from firm_channel import Channel
from tests.channel.taking import take, take_all
from tests.harness.django import django_connection
from tests.harness.drivers import ASYNC_DRIVERS, SYNC_DRIVERS, with_driver

NAME = "Größe 🙂 %s '\\"
MANY = [(NAME, number) for number in range(1, 300)]
SENT = [b"\xff", *range(1, 300)]


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
def test_messages_commit_and_roll_back_with_the_caller(channel, url, driver):
    engine = sa.create_engine(with_driver(url, driver), poolclass=sa.NullPool)
    with Session(engine) as session, channel.subscribe(NAME) as subscription:
        for end, expected in [(session.rollback, []), (session.commit, SENT)]:
            channel.broadcast(NAME, b"\xff", conn=session)
            channel.broadcast_many(MANY, conn=session)
            assert take_all(channel, subscription) == []
            end()
            assert take_all(channel, subscription) == expected


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_messages_commit_and_roll_back_with_an_async_caller(channel, url, driver):
    async def main():
        engine = create_async_engine(with_driver(url, driver), poolclass=sa.NullPool)
        async with AsyncSession(engine) as session, channel.asubscribe(NAME) as subscription:
            for end, expected in [(session.rollback, []), (session.commit, SENT)]:
                await channel.abroadcast(NAME, b"\xff", conn=session)
                await channel.abroadcast_many(MANY, conn=session)
                await end()
                assert take_all(channel, subscription) == expected

    asyncio.run(main())


def test_messages_commit_and_roll_back_with_django(channel, url):
    from django.db import transaction

    with django_connection(url) as connection, channel.subscribe(NAME) as subscription:
        for rolls_back, expected in [(True, []), (False, SENT)]:
            with transaction.atomic(using=connection.alias):
                channel.broadcast(NAME, b"\xff", conn=connection)
                channel.broadcast_many(MANY, conn=connection)
                transaction.set_rollback(rolls_back, using=connection.alias)
            assert take_all(channel, subscription) == expected


@pytest.mark.only("postgresql", "mariadb", "mysql")
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_p1_a_late_commit_arrives_and_stalls_nobody_meanwhile(make_channel, engine, isolation):
    channel = make_channel(timeout=4)
    engine = engine.execution_options(isolation_level=isolation)
    with channel.subscribe("a") as early, engine.connect() as late, engine.connect() as undone:
        channel.broadcast("a", 0)
        channel.broadcast("a", "late", conn=late)
        channel.broadcast_many([("a", "undone")] * 5, conn=undone)
        with engine.begin() as quick:
            channel.broadcast("a", 1, conn=quick)
        channel.broadcast_many([("a", 2), ("a", 3)])
        channel.broadcast_many([("a", "late too")], conn=late)
        assert take(early, 4) == [0, 1, 2, 3]
        assert channel.trim(older_than=0) == 4
        newcomer = channel.subscribe("a")
        undone.rollback()
        late.commit()
        assert take_all(channel, early) == take_all(channel, newcomer) == ["late", "late too"]


@pytest.mark.only("sqlite")
def test_p1_on_sqlite_subscribers_go_on_while_a_publisher_has_the_lock(url, engine, errors):
    channel = Channel(url, on_error=errors.append)
    with engine.begin() as conn:  # the very first use of the file
        channel.broadcast("a", "first", conn=conn)
    with engine.connect() as conn:
        channel.broadcast("a", "undone", conn=conn)
        subscription = channel.subscribe("a", after=0)
        assert take(subscription, 1) == ["first"]
        conn.rollback()
        channel.broadcast("a", "late", conn=conn)
        conn.commit()
    assert take_all(channel, subscription) == ["late"]
    channel.close()
