"""The in-process layer."""

import asyncio
import time

import pytest

from firm_cache.store import read
from tests.cache.computing import never
from tests.harness.waiting import wait_until


@pytest.fixture
def local(make_cache):
    return make_cache(local_size="1MB", local_ttl=600)


def test_a_repeated_read_takes_no_statement_and_gives_its_own_copy(local, statements):
    local.set_many({"a": [1], "b": None})
    local.get("a").append(2)
    local.get_many(["b"])
    statements.clear()
    local.get("a").append(2)
    assert local.fetch("a", never) == asyncio.run(local.aget("a")) == [1]
    assert (local.get_many(["a", "b"]), statements) == ({"a": [1], "b": None}, [])


def test_a_process_sees_its_own_writes_at_once(local):
    for change, expected in [
        (lambda: local.set("k", 2), 2),
        (lambda: local.set_many({"k": 2, "x": 1}), 2),
        (lambda: local.increment("k"), 2),
        (lambda: local.touch("k", ttl=0), None),
        (lambda: local.delete("k"), None),
        (lambda: local.invalidate("tag"), None),
        (local.clear, None),
    ]:
        local.set("k", 1, tags="tag")
        assert local.get("k") == 1
        change()
        assert local.get("k") == expected


@pytest.mark.only("sqlite")
def test_a_read_that_a_write_overtakes_is_not_kept(local, monkeypatch):
    local.set("k", "old")
    one = read.one

    def overtaken(tx, **arguments):
        found = one(tx, **arguments)
        local.set("k", "new")
        return found

    with monkeypatch.context() as patched:
        patched.setattr(read, "one", overtaken)
        assert local.get("k") == "old"
    assert local.get("k") == "new"


def test_anothers_write_is_seen_within_local_ttl_and_an_expiry_on_time(make_cache, cache, local):
    brief = make_cache(local_size="1MB", local_ttl=0.1)
    cache.set("k", "old")
    cache.set("expiring", 1, ttl=1)
    assert brief.get("k") == local.get("k") == "old"
    local.get("expiring")
    cache.set("k", "new")
    time.sleep(0.1)
    assert (brief.get("k"), local.get("k")) == ("new", "old")
    wait_until(lambda: cache.get("expiring") is None)
    assert local.get("expiring") is None


@pytest.mark.only("sqlite")
def test_a_computation_does_not_build_on_what_is_held_here(local, cache):
    cache.set("price", "old")
    assert local.get("price") == "old"
    cache.set("price", "new")
    assert asyncio.run(local.afetch("async page", lambda: local.aget("price"))) == "new"
    cache.set("price", "newer")
    assert local.fetch("page", lambda: local.fetch("price", never)) == "newer"


@pytest.mark.only("sqlite")
def test_it_keeps_the_latest_reads_that_fit(make_cache, cache):
    local = make_cache(local_size=100_000, local_ttl=600)
    values = {f"k{number}": "x" * 10_000 for number in range(30)} | {"big": "x" * 200_000}
    cache.set_many(values)
    assert {key: local.get(key) for key in values} == values
    cache.clear()
    assert list(local.get_many(values)) == [f"k{number}" for number in range(21, 30)]
