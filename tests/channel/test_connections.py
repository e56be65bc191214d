"""The listener's connections, and what happens when they fail."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import sqlalchemy as sa

from firm_channel import Channel, Unsubscribed
from firm_channel.model.names import Interest, hash_of
from firm_channel.store import read, trim
from firm_channel.store.order import SEQUENCER
from firm_core.errors import DatabaseUnavailable
from firm_core.sequencer import BATCH
from tests.channel.taking import take, take_all
from tests.harness.effort import effort
from tests.harness.waiting import wait_until


def test_one_process_serves_5000_subscriptions_on_two_connections(make_channel, channel, url):
    engine, opened, called = sa.create_engine(url), [], []
    sa.event.listen(engine, "connect", lambda *_: opened.append(1))
    server = make_channel(engine)

    def subscribe(number):
        return server.subscribe(
            f"user:{number}", "all", callback=called.append if number % 2 else None
        )

    with ThreadPoolExecutor(8) as threads:
        subscriptions = list(threads.map(subscribe, range(5000)))
    channel.broadcast_many([*((f"user:{number}", number) for number in range(5000)), ("all", -1)])
    assert [take(one, 2) for one in subscriptions[::2]] == [[n, -1] for n in range(0, 5000, 2)]
    wait_until(lambda: len(called) == 5000, timeout=30)
    assert len(opened) <= 2


def test_polling_alone_is_enough(make_channel):
    subscription = make_channel(notify=False).subscribe("a")
    for number in range(3):
        make_channel(notify=False).broadcast("a", number)
        assert take(subscription, 1) == [number]


@pytest.mark.only("sqlite", "postgresql")
def test_a_commit_in_another_process_cuts_the_wait_short(make_channel, channel):
    subscription = make_channel(poll_interval=600).subscribe("a")
    for number in range(3):
        time.sleep(0.2)
        channel.broadcast("a", number)
        assert take(subscription, 1) == [number]


def test_everything_works_behind_pgbouncer(make_channel, url, pgbouncer):
    channel = make_channel(pgbouncer(url))
    with channel.subscribe("a") as subscription:
        for number in range(10):
            channel.broadcast("a", number)
            channel.broadcast_many([("a", 0)] * 5)
            assert take(subscription, 6) == [number, 0, 0, 0, 0, 0]
            assert channel.trim(older_than=0) == 6
    channel.close()


def test_p3_a_listener_whose_connection_is_cut_ten_times_loses_nothing(
    make_channel, channel, url, proxy, errors
):
    relay = proxy(url)
    listening = make_channel(relay.url, buffer=20)
    subscription = listening.subscribe("a")
    for first in range(0, 500, 50):
        if first % 100:
            relay.lose_reply_to(b"COMMIT", after=b"FOR UPDATE")  # as it gives positions
        channel.broadcast_many(("a", number) for number in range(first, first + 50))
        assert take(subscription, 10) == list(range(first, first + 10))
        assert relay.fired.is_set() or not first
        relay.cut()
        assert take(subscription, 40) == list(range(first + 10, first + 50))
    assert take_all(channel, subscription) == []
    listening.close()
    errors[:] = [error for error in errors if not isinstance(error, DatabaseUnavailable)]


@pytest.mark.parametrize("count", [1, 2500])
def test_a_commit_whose_reply_is_lost_sends_nothing_twice(make_channel, url, proxy, count):
    relay = proxy(url)
    channel = make_channel(relay.url)
    if count == 1:
        relay.lose_reply_to(b"INSERT INTO firm_channel_messages")
        channel.broadcast("a", 1)
    else:
        relay.lose_reply_to(b"COMMIT", after=b"firm_channel_messages")
        channel.broadcast_many([("a", 1)] * count)
    assert (relay.fired.is_set(), channel.stats().messages) == (True, count)


def test_subscriptions_outlast_a_server_that_crashes(own_server, errors):
    channel = Channel(own_server.create_database(), on_error=errors.append, timeout=30, trim=False)
    channel.migrate()
    subscription = channel.subscribe("a")
    channel.broadcast("a", "before")
    own_server.stop()
    wait_until(lambda: errors)
    with pytest.raises(DatabaseUnavailable):
        channel.subscribe("b")
    own_server.start()
    channel.broadcast("a", "after")
    assert take(subscription, 2) == ["before", "after"]
    channel.close()
    assert {type(error) for error in errors} == {DatabaseUnavailable}
    errors.clear()


@pytest.mark.only("postgresql")
@pytest.mark.parametrize("reaction", ["subscribe", "exit", "close"])
def test_nothing_that_on_error_does_leaves_a_subscriber_waiting(make_channel, url, proxy, reaction):
    relay, reacted = proxy(url), threading.Event()

    def on_error(error):
        reacted.set()
        {"subscribe": lambda: channel.subscribe("b"), "exit": sys.exit, "close": channel.close}[
            reaction
        ]()

    channel = make_channel(relay.url, on_error=on_error, timeout=2)
    subscription = channel.subscribe("a")
    with relay.frozen():
        assert reacted.wait(30)
    make_channel().broadcast("a", 1)
    with pytest.raises(Unsubscribed) if reaction == "close" else nullcontext():
        assert take(subscription, 1) == [1]
    channel.close()


def test_no_poll_replay_or_trim_reads_the_whole_table(channel, kind):
    with channel.subscribe("quiet") as subscription:  # so that plans are made on an empty table
        for _ in range(8):
            channel.broadcast("quiet", 0)
            take(subscription, 1)
    channel.broadcast_many(("busy", number) for number in range(5 * BATCH))
    channel.position()
    channel.broadcast("busy", "PostgreSQL passes once over the index entries of the last batch.")
    head, room = channel.position(), (1000, 2**20)
    channel.broadcast_many([("quiet", 1)] * 3)
    quiet, several = (
        read.by_interest(Interest.of(["quiet"], None)),
        read.by_hashes([1, hash_of("busy")]),
    )

    for work in (
        SEQUENCER.horizon,
        lambda tx: SEQUENCER._number_some(tx, last=0),
        lambda tx: read.page(tx, quiet, bool, (0, head), room),
        lambda tx: read.page(tx, read.by_hashes([hash_of("busy")]), bool, (2000, head), (9, 999)),
        lambda tx: read.page(tx, several, bool, (head - 3, head), room),
        lambda tx: read.page(tx, read.by_hashes(None), bool, (head - 3, head), room),
        lambda tx: trim.next_batch(tx, until=0),
        lambda tx: trim.delete(tx, [(1, 1)]),
    ):
        assert (
            channel._database.write(lambda tx, work=work: effort(kind, tx, lambda: work(tx))) < 200
        )
