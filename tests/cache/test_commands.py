import signal
import subprocess
import sys
from decimal import Decimal

import pytest

from tests.harness.command_line import firm, firm_json
from tests.harness.waiting import wait_until

APP = """
from firm_cache import Cache
from firm_queue import Queue

queue = Queue()
cache = Cache("sqlite:///pages.db", namespace="pages", max_entries=2, evict=False)
"""


@pytest.fixture
def on(url, monkeypatch):
    monkeypatch.setenv("FIRM_DATABASE_URL", url)


def test_the_commands_look_delete_and_evict(cache, make_cache, on):
    cache.set_many({"price": [Decimal("9.90")], "text": "\x1b[2J\n", "none": None}, tags="tag")
    cache.set_many(dict.fromkeys("abcde", 1))
    make_cache(namespace="other").set("a", 2)

    assert firm_json("cache", "stats")["entries"] == 8
    assert "entries      1\n" in firm("cache", "stats", "--namespace", "other").stdout
    assert firm_json("cache", "get", "price") == [{"$t": "Decimal", "v": "9.90"}]
    assert firm("cache", "get", "text").stdout == "'\\x1b[2J\\n'\n"
    assert firm_json("cache", "get", "none") is None
    assert firm("cache", "invalidate", "tag").stdout == "Invalidated 1 tag.\n"
    assert "No value" in firm("cache", "get", "price", status=1).stderr
    assert firm("cache", "delete", "a", "z").stdout == "Deleted 1 entry.\n"
    for command in ("trim", "start"):
        assert "Name your app" in firm("cache", command, status=2).stderr
    assert firm_json("cache", "trim", "--max-entries", "3") == {"evicted": 4}
    assert firm("cache", "clear").stdout == "Deleted 3 entries.\n"
    assert firm_json("cache", "get", "a", "--namespace", "other") == 2


@pytest.mark.only("sqlite")
def test_a_command_without_the_app_evicts_nothing_unasked(cache, on, monkeypatch):
    cache.set_many(dict.fromkeys("abc", 1))
    monkeypatch.setenv("FIRM_CACHE_MAX_ENTRIES", "1")
    firm("cache", "invalidate", "tag")
    assert cache.stats().entries == 3


def test_the_app_gives_its_database_namespace_and_limits(tmp_path):
    def run(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True)
        return (done.stdout + done.stderr).decode()

    (tmp_path / "shop.py").write_text(APP)
    migrated = run("-m", "firm_contrib", "migrate", "--app", "shop:queue").splitlines()
    assert [(line.split()[3], line.rpartition("/")[2]) for line in migrated] == [
        ("firm_queue", "firm.db."),
        ("firm_cache", "pages.db."),
        ("firm_channel", "firm.db."),
        ("firm_audit", "firm.db."),
    ]
    run("-c", "import shop; shop.cache.set_many(dict.fromkeys('abc', 1))")
    assert run("-m", "firm_contrib", "cache", "trim", "--app", "shop") == "Evicted 1 entry.\n"
    assert "Did you mean shop:cache?" in run("-m", "firm_contrib", "cache", "start", "shop:queue")


def test_the_evictor_runs_as_its_own_process_until_stopped(cache, on):
    flags = ["--max-entries", "2", "--evict-interval", "50ms"]
    command = [sys.executable, "-m", "firm_contrib", "cache", "start", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as evictor:
        try:
            for _ in range(2):
                cache.set_many(dict.fromkeys("abcde", 1))
                wait_until(lambda: cache.stats().entries == 2, timeout=30)
        finally:
            evictor.send_signal(signal.SIGTERM)
        assert "The evictor has deleted 3" in evictor.communicate()[1]
    assert evictor.returncode == 0


@pytest.mark.only("postgresql")
def test_get_tells_a_failure_from_a_miss(url):
    said = firm("cache", "get", "k", "--database-url", f"{url}_absent", status=1).stderr
    assert "Cannot use" in said
    assert "No value" not in said
