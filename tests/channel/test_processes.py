"""What holds between real processes."""

import json
import os

import pytest

from tests.harness.scripts import output_of, set_off

PUBLISHERS, EACH = 8, 12_500

PUBLISHER = """
import os, random, time
import sqlalchemy as sa
from firm_channel import Channel

me, each = {me}, {each}
draw, channel, sent = random.Random(me), Channel(), 0
url = os.environ["FIRM_DATABASE_URL"]
engine = sa.create_engine(url, connect_args={{"timeout": 120}} if "sqlite" in url else {{}})
print("ready", flush=True)
input()
while sent < each:
    count, fate = min(draw.choice([1, 2, 30, 400]), each - sent), draw.random()
    messages = [(f"from:{{me}}", [me, sent + n if fate > 0.2 else -1]) for n in range(count)]
    if fate > 0.8:
        channel.broadcast(*messages[0]) if count == 1 else channel.broadcast_many(messages)
    else:
        with engine.connect() as conn:
            channel.broadcast(*messages[0], conn=conn)
            time.sleep(draw.expovariate(1 / {pause}))
            channel.broadcast_many(messages[1:], conn=conn)
            time.sleep(draw.expovariate(1 / {pause}))
            conn.commit() if fate > 0.2 else conn.rollback()
    sent += count if fate > 0.2 else 0
"""
SUBSCRIBER = """
import hashlib, json
from firm_channel import Channel

names = [f"from:{{n}}" for n in range({publishers})]
subscription = Channel().subscribe(names) if {by_name} else Channel().subscribe(prefix="from:")
print("ready", flush=True)
input()
counts, order = [0] * {publishers}, hashlib.sha256()
for position in range(1, {total} + 1):
    message = subscription.get(120)
    sender, number = message.payload
    assert (message.position, number) == (position, counts[sender]), message
    counts[sender] += 1
    order.update(bytes([sender]))
print(json.dumps([counts, order.hexdigest()]))
"""


@pytest.fixture
def start(channel, url, python):
    patient = {"FIRM_DATABASE_URL": url, "FIRM_CHANNEL_TIMEOUT": "120"}
    return lambda program: python(program, os.environ | patient)


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_100000_messages_with_slow_commits_and_rollbacks_arrive_once_in_one_order(
    start, channel, kind
):
    pause = 0.001 if kind == "sqlite" else 0.02  # there, each pause holds up all the others
    total = PUBLISHERS * EACH
    subscribers = [
        start(SUBSCRIBER.format(publishers=PUBLISHERS, total=total, by_name=n % 2))
        for n in range(4)
    ]
    publishers = [
        start(PUBLISHER.format(me=me, each=EACH, pause=pause)) for me in range(PUBLISHERS)
    ]
    set_off(subscribers + publishers)
    assert [output_of(process) for process in publishers] == [""] * PUBLISHERS
    results = [json.loads(output_of(process)) for process in subscribers]
    assert results == [[[EACH] * PUBLISHERS, results[0][1]]] * 4
    assert channel.position() == total


def test_a_forked_child_subscribes_for_itself_and_the_parent_goes_on(start):
    program = """
import os, warnings
from firm_channel import Channel, Unsubscribed

warnings.simplefilter("ignore")
channel = Channel()
inherited = channel.subscribe("a")
if os.fork() == 0:
    try:
        inherited.get(30)
    except Unsubscribed as error:
        with channel.subscribe("a") as own:
            channel.broadcast("a", str(error))
            own.get(30)
    os._exit(0)
print(inherited.get(30).payload, os.wait()[1])
"""
    assert output_of(start(program)).endswith("does not cross a fork. Subscribe again here. 0\n")


@pytest.mark.only("sqlite")
def test_callbacks_outlast_the_main_thread_and_do_not_keep_the_process_alive(start):
    program = """
import threading, time
from firm_channel import Channel

channel, heard = Channel(), threading.Event()
channel.subscribe("a", callback=lambda message: (heard.set(), time.sleep(999)))

def serve():
    threading.main_thread().join()
    channel.broadcast("a", 1)
    print(heard.wait(30))

threading.Thread(target=serve).start()
"""
    assert output_of(start(program)) == "True\n"
