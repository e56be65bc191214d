import asyncio
import gc
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from firm_channel import BadName, Channel, Unsubscribed
from firm_channel.model import message, names
from firm_core.errors import ConfigurationError, MigrationNeeded, UnknownOption, UnstorableValue
from tests.channel.taking import take, take_all
from tests.harness.drivers import SYNC_DRIVERS, with_driver
from tests.harness.waiting import wait_until

NAMES = [
    "",
    "a",
    "A",
    "a ",
    "a%",
    "a_",
    "a*",
    "ab",
    "a\\",
    "a\\x",
    "a\0",
    "é",
    "e\u0301",
    "🙂",
    "\ud800",
]


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
def test_a_message_arrives_whole_on_every_driver(make_channel, url, driver):
    channel = make_channel(with_driver(url, driver))
    payloads = [None, b"\0\xff", "Größe 🙂 %s", {"total": [Decimal("9.90")]}, "x" * (2**20 - 2)]
    with channel.subscribe("orders:7") as subscription:
        for payload in payloads:
            channel.broadcast("orders:7", payload)
        assert channel.broadcast_many(("orders:7", payload) for payload in payloads) == 5
        messages = [subscription.get(timedelta(seconds=30)) for _ in range(10)]
    assert [one.payload for one in messages] == payloads * 2
    assert [(one.channel, one.position) for one in messages] == [
        ("orders:7", n + 1) for n in range(10)
    ]
    assert abs(messages[-1].created_at - datetime.now(UTC)) < timedelta(minutes=1)
    assert (channel.trim(older_than=0), channel.stats().messages) == (10, 0)


@pytest.mark.parametrize("replays", [False, True])
def test_names_and_prefixes_are_exact_text_with_no_wildcard(channel, replays):
    def broadcast():
        channel.broadcast_many((name, number) for number, name in enumerate(NAMES))

    if replays:
        broadcast()
        with channel.subscribe(prefix="", after=0) as everything:
            assert [everything.get(30).channel for _ in NAMES] == NAMES
    exact = [channel.subscribe(name, after=0) for name in NAMES]
    prefixed = [channel.subscribe(prefix=name, after=0) for name in NAMES]
    mixed = channel.subscribe("a", ["A", "a\\x"], prefix="a\\", after=0)
    several = channel.subscribe("a", "é", after=0)
    if not replays:
        broadcast()
    assert [take_all(channel, one) for one in exact] == [[n] for n in range(len(NAMES))]
    for prefix, subscription in zip(NAMES, prefixed, strict=True):
        expected = [number for number, name in enumerate(NAMES) if name.startswith(prefix)]
        assert take_all(channel, subscription) == expected
    assert (take_all(channel, mixed), take_all(channel, several)) == ([1, 2, 8, 9], [1, 11])


def test_two_names_with_one_hash_stay_apart(channel, monkeypatch):
    monkeypatch.setattr(names, "digest", lambda data: 7)
    monkeypatch.setattr(message, "located", lambda name: (name, 7))
    with channel.subscribe("a") as live:
        channel.broadcast_many([("b", 1), ("a", 2), ("b", 3)])
        assert take_all(channel, live) == take_all(channel, channel.subscribe("a", after=0)) == [2]


def test_p2_what_commits_after_subscribe_arrives_and_the_rest_only_with_after(make_channel):
    channel, publisher = make_channel(), make_channel()
    for number in range(20):
        publisher.broadcast("a", "before")
        with channel.subscribe("a") as subscription:
            publisher.broadcast("a", number)
            assert take(subscription, 1) == [number]
    assert take_all(channel, channel.subscribe("a", after=36)) == ["before", 18, "before", 19]


def test_a_backlog_that_nobody_has_heard_is_not_delivered_to_a_newcomer(channel):
    channel.broadcast_many(("a", "old") for _ in range(4500))
    with channel.subscribe("a") as subscription:
        channel.broadcast("a", "new")
        assert subscription.get(30).position == 4501


@pytest.mark.parametrize("interest", [("a",), ("a", "c"), ()])
def test_a_replay_goes_live_with_no_gap_or_double(make_channel, interest):
    channel, done = make_channel(buffer=70), threading.Event()
    channel.broadcast_many(("b" if n % 3 else "a", n // 3) for n in range(1500))
    bystander = channel.subscribe("b")

    def publish():
        for number in range(500, 600):
            channel.broadcast("a", number)
        done.set()

    threading.Thread(target=publish).start()
    with channel.subscribe(*interest, prefix=None if interest else "a", after=1) as subscription:
        assert take(subscription, 599) == list(range(1, 600))
        assert done.wait(30)
        assert take_all(channel, subscription) == take_all(channel, bystander) == []


@pytest.mark.parametrize(("size", "most"), [(1, 50), (10_000, 11)])
def test_a_slow_subscriber_holds_a_bounded_buffer_and_delays_nobody(make_channel, size, most):
    channel = make_channel(buffer=50, buffer_size=100_000)
    payloads = [[number, "x" * size] for number in range(300)]
    with channel.subscribe("a") as slow, channel.subscribe("a") as quick:
        channel.broadcast_many(("a", payload) for payload in payloads)
        assert take(quick, 300) == payloads
        for payload in payloads:
            assert len(slow._inbox._messages) <= most
            assert take(slow, 1) == [payload]
        channel.broadcast("a", "live again")
        assert take(slow, 1) == ["live again"]


def test_a_subscription_resumes_from_its_position_after_it_is_closed(channel):
    with channel.subscribe("a") as first:
        channel.broadcast_many([("a", [1]), ("b", 0), ("a", 2), ("a", 3)])
        take(first, 1)[0].append("its own copy")
    assert take_all(channel, channel.subscribe("a", after=first.position)) == [2, 3]
    assert take(channel.subscribe("a", after=0), 1) == [[1]]


def test_waiting_ends_with_a_timeout_or_when_the_subscription_does(channel):
    subscriptions, heard = [channel.subscribe("a"), channel.subscribe("a")], []
    with pytest.raises(TimeoutError, match=r"0\.01 s"):
        subscriptions[0].get(timeout=0.01)
    loops = [threading.Thread(target=heard.extend, args=[one]) for one in subscriptions]
    for loop in loops:
        loop.start()
    channel.broadcast("a", 1)
    wait_until(lambda: len(heard) == 2)
    for loop, end in zip(loops, [subscriptions[0].unsubscribe, channel.close], strict=True):
        end()
        loop.join(30)
        assert not loop.is_alive()
    with pytest.raises(Unsubscribed):
        subscriptions[1].get()
    with channel.subscribe("a") as reopened:
        channel.broadcast("a", 2)
        assert take(reopened, 1) == [2]


def test_async_code_publishes_subscribes_and_iterates(channel):
    async def main():
        async with channel.asubscribe("a") as first, await channel.asubscribe(prefix="") as second:
            with pytest.raises(TimeoutError):
                await first.aget(0.01)
            waiting = asyncio.create_task(first.aget())
            await asyncio.sleep(0)
            waiting.cancel()
            await channel.abroadcast("a", 0)
            assert await channel.abroadcast_many(("a", n) for n in range(1, 1500)) == 1499
            heard = []
            async for one in first:
                heard.append(one.payload)
                if one.payload == 1499:
                    asyncio.get_running_loop().call_later(0.01, first.close)
            assert (heard, (await second.aget(30)).payload) == (list(range(1500)), 0)
        assert await channel.aposition() == (await channel.astats()).messages == 1500
        assert (await channel.atrim(0), await channel.amigrate()) == (1500, [])

    asyncio.run(main())


def test_p3_a_callback_that_raises_or_is_slow_loses_nothing_and_delays_nobody(channel, errors):
    heard, go_on = {"raises": [], "slow": [], "quick": []}, threading.Event()

    def raises(message):
        heard["raises"].append(message.payload)
        raise SystemExit if message.payload == 1 else ValueError

    channel.subscribe("a", callback=raises)
    channel.subscribe(
        "a", callback=lambda one: go_on.wait(60) and heard["slow"].append(one.payload)
    )
    quick = channel.subscribe("a", callback=lambda one: heard["quick"].append(one.payload))
    gc.collect()
    channel.broadcast_many(("a", number) for number in range(5))
    wait_until(lambda: len(errors) == len(heard["quick"]) == 5)
    go_on.set()
    wait_until(lambda: heard == {name: [0, 1, 2, 3, 4] for name in heard})

    quick.unsubscribe()
    channel.broadcast("a", 5)
    wait_until(lambda: len(errors) == len(heard["slow"]) == 6)
    assert len(heard["quick"]) == 5
    errors.clear()
    with pytest.raises(ConfigurationError, match="go to its callback"):
        quick.get()


@pytest.mark.only("sqlite")
def test_an_async_callback_runs_on_the_loop_that_subscribed(make_channel):
    heard, reported = [], []

    async def on_error(error):
        reported.append(error)

    async def callback(message):
        heard.append((message.payload, threading.current_thread() is threading.main_thread()))
        raise asyncio.CancelledError if message.payload == 1 else ValueError

    async def main():
        await channel.asubscribe("a", callback=callback)
        with await channel.asubscribe("b", callback=lambda message: callback(message)):
            await channel.abroadcast("b", 0)
            await asyncio.to_thread(wait_until, lambda: reported and reported.pop())
        await channel.abroadcast_many([("a", 1), ("a", 2)])
        await asyncio.to_thread(wait_until, lambda: len(reported) == 2)

    channel = make_channel(on_error=on_error)
    asyncio.run(main())
    assert channel.stats().subscriptions == 0
    channel.subscribe("a", callback=callback, after=2)
    wait_until(lambda: len(reported) == 3)
    assert heard == [(0, True), (1, True), (2, True), (2, False)]


@pytest.mark.only("sqlite")
def test_a_forgotten_subscription_ends_and_the_listener_with_it(channel):
    before = set(threading.enumerate())
    kept = channel.subscribe("a")
    assert channel.stats().subscriptions == 1
    del kept
    assert channel.stats().subscriptions == 0
    wait_until(lambda: set(threading.enumerate()) <= before)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda c: c.broadcast(7, 1), BadName, "must be a str, not int"),
        (lambda c: c.broadcast("é" * 1025, 1), BadName, "at most 1,024 characters, not 1,025"),
        (lambda c: c.broadcast("a", "x" * 2**20), UnstorableValue, "payload.*1,048,576 bytes"),
        (lambda c: c.broadcast("a", {"b": (1,)}), UnstorableValue, r"payload\['b'\]"),
        (
            lambda c: c.broadcast_many([("a", 1)] * 3000 + [("a", object())]),
            UnstorableValue,
            "3000",
        ),
        (lambda c: c.broadcast_many({"ab": 1}), ConfigurationError, r"\(name, payload\) pairs"),
        (lambda c: c.subscribe(), BadName, "Name a channel"),
        (lambda c: c.subscribe("a", print), BadName, "callback="),
        (lambda c: c.subscribe(prefix=b"a"), BadName, "A prefix must be a str"),
        (lambda c: c.subscribe("a", after="7"), ConfigurationError, "an int, not '7'"),
        (lambda c: c.subscribe("a", afer=7), UnknownOption, "Did you mean 'after'"),
        (lambda c: c.subscribe("a", callback=lambda: 1), ConfigurationError, r"of \(message\)"),
        (lambda c: c.trim(older_than=-1), ConfigurationError, "older_than must be a duration"),
        (lambda c: Channel(retension=1), UnknownOption, "Did you mean 'retention'"),
    ],
)
def test_bad_input_is_refused_before_the_database_is_reached(tmp_path, call, error, text):
    with pytest.raises(error, match=text):
        call(Channel(tmp_path / "untouched.db"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.only("postgresql", "mariadb")
def test_missing_tables_are_raised_to_the_subscriber(url, errors):
    channel = Channel(url, on_error=errors.append)
    with pytest.raises(MigrationNeeded, match="`firm migrate`"):
        channel.subscribe("a")
    channel.close()
