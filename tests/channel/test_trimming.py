import time

import pytest

from firm_channel import MissedMessages
from firm_channel.schema import marks, messages
from tests.channel.taking import take, take_all
from tests.harness.waiting import wait_until


@pytest.fixture
def age(sql):
    def by(seconds):
        sql(messages.update().values(created_at=messages.c.created_at - seconds * 10**6))

    return by


def test_trim_deletes_what_is_older_than_the_retention_or_than_it_is_told(make_channel, age):
    channel = make_channel(retention=1000)
    for count in (1500, 3, 2):
        age(600)
        channel.broadcast_many([("a", count)] * count)
    assert make_channel(retention=None).trim() == 0
    assert (channel.trim(), channel.trim(), channel.trim(older_than="5m")) == (1500, 0, 3)
    stats = channel.stats()
    assert (stats.messages, stats.trimmed, stats.position) == (2, 1503, 1505)
    assert stats.oldest == channel.subscribe("a", after=stats.trimmed).get(30).created_at


def test_p4_a_position_that_is_trimmed_or_unknown_is_refused(channel):
    channel.broadcast_many([("a", 1), ("a", 2), ("a", 3)])
    channel.trim(older_than=0)
    for after, cause in [(0, "trimmed"), (2, "up to 3 have been trimmed"), (4, "end at 3")]:
        with pytest.raises(MissedMessages, match=cause):
            channel.subscribe("a", after=after)
    with channel.subscribe("a", after=3) as subscription:
        channel.broadcast("a", 4)
        assert subscription.get(30).position == 4


def test_p4_a_slow_subscriber_that_trimming_overtakes_is_told(make_channel):
    channel = make_channel(buffer=4)
    with channel.subscribe("a") as slow, channel.subscribe("a") as quick:
        channel.broadcast_many(("a", number) for number in range(10))
        assert len(take(quick, 10)) == channel.trim(older_than=0) == 10
        channel.broadcast("a", 10)
        assert (take(slow, 4), take(quick, 1)) == ([0, 1, 2, 3], [10])
        for _ in range(2):
            with pytest.raises(MissedMessages, match="from position 4"):
                list(slow)


def test_p4_a_listener_that_trimming_overtakes_tells_its_subscribers(make_channel, errors):
    channel, other = make_channel(poll_interval=600, notify=False), make_channel()
    subscription, heard = channel.subscribe("a"), []
    called_back = channel.subscribe("a", callback=heard.append)
    time.sleep(0.5)  # for the listener to fall asleep
    other.broadcast("a", "trimmed unseen")
    other.trim(older_than=0)
    other.broadcast("a", "after the gap")
    newcomer = channel.subscribe("a", after=1)
    assert take(newcomer, 1) == ["after the gap"]
    with pytest.raises(MissedMessages):
        subscription.get(30)
    assert (wait_until(lambda: errors and errors.pop()).subscription, heard) == (called_back, [])


@pytest.mark.only("postgresql", "mariadb")
def test_a_database_that_has_lost_its_last_commits_is_noticed(channel, sql):
    with channel.subscribe("a") as subscription:
        channel.broadcast_many([("a", 1), ("a", 2)])
        take(subscription, 2)
        sql(messages.delete())
        with pytest.raises(MissedMessages, match="restored"):
            subscription.get(30)
    with channel.subscribe("a") as again:
        channel.broadcast("a", 3)
        assert take_all(channel, again) == [3]


@pytest.mark.parametrize("closes", [False, True])
def test_a_broadcast_trims_in_the_background_or_at_the_end(make_channel, age, sql, closes):
    make_channel().broadcast_many([("a", "old")] * 3)
    age(2 * 86400)
    channel = make_channel(trim=True, trim_interval=600 if closes else 0.05)
    channel.broadcast("a", "new")
    if closes:
        channel.close()
    wait_until(lambda: sql(marks.select()) == [(1, 3)], timeout=0 if closes else 10)
    assert [row.payload for row in sql(messages.select())] == ['"new"']
