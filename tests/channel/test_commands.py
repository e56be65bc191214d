import json
import signal
import subprocess
import sys
from datetime import date

import pytest

from tests.channel.taking import take
from tests.harness.command_line import firm, firm_json
from tests.harness.waiting import wait_until


@pytest.fixture(autouse=True)
def on(url, channel, monkeypatch):
    monkeypatch.setenv("FIRM_DATABASE_URL", url)


def background(*arguments):
    command = [sys.executable, "-m", "firm_contrib", "channel", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_commands_send_replay_count_and_trim(channel):
    with channel.subscribe(prefix="") as subscription:
        firm("channel", "send", "a", '{"on": {"$t": "date", "v": "2030-01-31"}}')
        firm("channel", "send", "b\x1b\n", "\x1b[2J", "--text")
        assert take(subscription, 2) == [{"on": date(2030, 1, 31)}, "\x1b[2J"]
    assert "add --text" in firm("channel", "send", "a", "hello", status=2).stderr
    assert "at most 1,024" in firm("channel", "send", "a" * 1025, "1", status=1).stderr

    first = firm_json("channel", "tail", "a", "--after", "0", "--count", "1")
    assert (first["position"], first["payload"]) == (1, {"on": {"$t": "date", "v": "2030-01-31"}})
    line = firm("channel", "tail", "--prefix", "b", "--after", "0", "--count", "1").stdout
    assert line.endswith("Z  b\\x1b\\n  '\\x1b[2J'\n")
    assert firm_json("channel", "stats")["messages"] == 2
    for command in ("trim", "start"):
        assert "Name your app" in firm("channel", command, status=2).stderr
    assert firm_json("channel", "trim", "--retention", "1h") == {"deleted": 0}
    assert firm("channel", "trim", "--older-than", "0").stdout == "Deleted 2 messages.\n"
    assert "trimmed" in firm("channel", "tail", "--after", "0", status=1).stderr


@pytest.mark.only("sqlite", "postgresql")
def test_tail_follows_until_ctrl_c(channel):
    with background("tail", "--json") as tail:
        try:
            assert tail.stderr.readline() == "Listening after position 0.\n"
            channel.broadcast("any", 7)
            assert json.loads(tail.stdout.readline())["payload"] == 7
        finally:
            tail.send_signal(signal.SIGINT)
        assert (tail.communicate(), tail.returncode) == (("", ""), 0)


def test_the_trimmer_runs_as_its_own_process_until_stopped(channel):
    with background("start", "--retention", "0", "--trim-interval", "50ms") as trimmer:
        try:
            for count in (1, 2):
                channel.broadcast("a", 1)
                wait_until(lambda count=count: channel.stats().trimmed == count, timeout=30)
        finally:
            trimmer.send_signal(signal.SIGTERM)
        assert "The trimmer has deleted 1" in trimmer.communicate()[1]
    assert trimmer.returncode == 0
