import asyncio
import enum
import inspect
from datetime import UTC, datetime, timedelta

import pytest

from firm_cache import BadKey, Cache, NotACounter, ValueTooLarge
from firm_cache.model import space
from firm_cache.model.coder import LARGEST_VALUE
from firm_core.errors import ConfigurationError, MigrationNeeded, UnknownOption, UnstorableValue
from tests.cache.computing import never
from tests.harness.drivers import SYNC_DRIVERS, with_driver

KEYS = ["", "a", "A", "a ", " a", "é", "e\u0301", "🙂", "🙃", "\0", "a\0b", "\ud800", "%_'\\?%s"]


def test_a_stored_none_is_not_a_miss(cache):
    cache.set("none", None)
    assert (cache.get("none", "miss"), cache.get("other", "miss")) == (None, "miss")
    assert cache.get_many(["none", "other"]) == {"none": None}
    assert cache.fetch("none", never) is None
    assert not cache.add("none", 1)


@pytest.mark.parametrize("driver", SYNC_DRIVERS)
def test_keys_are_exact_strings_of_any_content_on_every_driver(make_cache, url, driver):
    cache = make_cache(with_driver(url, driver), max_entries=5)
    keys = [*KEYS, "x" * 1023 + "a", "x" * 1023 + "b"]
    values = {key: bytes(range(256)) * number for number, key in enumerate(keys)}
    for key, value in values.items():
        cache.set(key, value)
    assert {key: cache.get(key) for key in keys} == cache.get_many(keys) == values
    assert (cache.delete("a"), cache.delete("a"), cache.get("A")) == (True, False, values["A"])
    assert (cache.increment("a"), cache.touch("a"), cache.fetch("b", list)) == (1, True, [])
    cache.set_many(values, tags=keys)
    assert cache.get_many(keys) == values
    cache.invalidate("\ud800")
    assert cache.get_many(keys) == {}
    assert (cache.trim(), cache.clear()) == (len(keys) + 1 - 5, 5)


def test_bulk_calls_take_any_iterable_and_keep_the_order_asked_for(cache):
    cache.set_many((f"k{number % 700}", number) for number in range(1400))
    wanted = [f"k{number}" for number in range(720, -1, -1)]
    found = cache.get_many(iter(wanted * 2))
    assert list(found.items()) == [(f"k{n}", n + 700) for n in range(699, -1, -1)]
    assert cache.delete_many(iter(wanted[:400])) == 379
    assert cache.stats().entries == 321
    cache.set_many({})
    assert (cache.get_many([]), cache.delete_many([])) == ({}, 0)


def test_bulk_calls_carry_more_than_one_packet_can(make_cache):
    cache = make_cache(compress_from=None)
    values = {f"k{n}": bytes([n]) * (LARGEST_VALUE if n < 5 else n) for n in range(10)}
    cache.set_many(values)
    assert cache.get_many(values) == values


def test_set_many_writes_nothing_if_any_item_is_bad(cache):
    good = [(f"k{number}", number) for number in range(600)]
    with pytest.raises(UnstorableValue, match="would come back as a list") as refusal:
        cache.set_many([*good, ("bad", (1, 2))])
    assert "item 600" in refusal.value.__notes__[0]
    assert cache.stats().entries == 0


def test_counters_start_at_zero_and_keep_their_expiry_and_tags(cache, pass_time):
    assert cache.increment("n", ttl=100, tags="counters") == 1
    assert (cache.increment("n", 2**70, ttl=9999), cache.decrement("n", 2**70 + 5)) == (
        2**70 + 1,
        -4,
    )
    pass_time(101)
    assert (cache.get("n"), cache.decrement("n", tags="counters"), cache.increment("n")) == (
        None,
        -1,
        0,
    )
    cache.invalidate("counters")
    assert (cache.get("n"), cache.increment("n", 7), cache.get("n")) == (None, 7, 7)


@pytest.mark.parametrize("value", ["1", 1.0, True, None])
def test_only_an_integer_counts(cache, value):
    cache.set("n", value)
    with pytest.raises(NotACounter, match=type(value).__name__):
        cache.increment("n")
    with pytest.raises(NotACounter, match="changes by an int"):
        cache.decrement("other", value)
    assert cache.get_many(["n", "other"]) == {"n": value}


def test_an_expired_entry_is_never_returned_though_it_is_still_stored(make_cache, pass_time):
    cache = make_cache(max_age=timedelta(hours=1))
    cache.set("ttl", 1, ttl=timedelta(minutes=1))
    cache.set("at", 1, expires_at=datetime.now(UTC) + timedelta(minutes=10))
    cache.set_many({"long": 1, "longer": 1}, ttl="2h")
    cache.set("zero", 1, ttl=0)
    cache.set("past", 1, expires_at=datetime.min.replace(tzinfo=UTC))
    keys = ["zero", "past", "ttl", "at", "long", "longer"]
    for seconds, left in [(0, keys[2:]), (61, keys[3:]), (600, keys[4:]), (3000, [])]:
        pass_time(seconds)
        assert [key for key in keys if cache.get(key)] == list(cache.get_many(keys)) == left
    assert cache.stats().entries == 6
    assert (cache.touch("ttl"), cache.delete("at"), cache.fetch("long", lambda: 2)) == (0, 0, 2)


def test_an_entry_expires_by_the_real_clock(cache):
    cache.set("k", 1, ttl=0.05)
    asyncio.run(asyncio.sleep(0.06))
    assert cache.get("k") is None


def test_touch_sets_or_removes_the_expiry_and_set_replaces_it(cache, pass_time):
    cache.set_many(dict.fromkeys("abcd", 1), ttl=10)
    assert (cache.touch("a", ttl=100), cache.touch("b"), cache.touch("x")) == (True, True, False)
    cache.set("c", 2)
    pass_time(11)
    assert cache.get_many(["a", "b", "c", "d", "x"]) == {"a": 1, "b": 1, "c": 2}
    pass_time(100)
    assert cache.get_many(["a", "b", "c"]) == {"b": 1, "c": 2}


def test_c4_add_fails_on_a_live_key_and_succeeds_on_an_expired_one(cache, pass_time):
    assert (cache.add("k", 1, ttl=10), cache.add("k", 2), cache.get("k")) == (True, False, 1)
    pass_time(11)
    assert (cache.add("k", 3), cache.get("k")) == (True, 3)


def test_c4_a_key_never_gets_the_value_of_another_with_its_hash(make_cache, monkeypatch):
    monkeypatch.setattr(space, "digest", lambda data: 7)
    cache, other = make_cache(), make_cache(namespace="other")
    cache.set("a", 1)
    assert (cache.get("b"), other.get("a"), cache.get_many(["a", "b"])) == (None, None, {"a": 1})
    assert (cache.delete("b"), cache.touch("b"), cache.get("a")) == (False, False, 1)
    assert (cache.increment("b", 5), cache.get("a")) == (5, None)
    assert (cache.add("c", 3), cache.get("c"), cache.get("b")) == (True, 3, None)
    assert (other.fetch("c", lambda: 4), other.get("c"), cache.get("c")) == (4, 4, None)
    cache.set_many({"a": 1, "b": 2})
    assert cache.get_many(["a", "b"]) == {"b": 2}


def test_namespaces_share_no_keys_and_no_tags(make_cache):
    caches = [make_cache(namespace=name) for name in ("a", "A", "a:b")]
    for number, cache in enumerate(caches):
        cache.set_many({"k": number, ":b": number}, tags="tag")
    caches[0].invalidate("tag")
    assert caches[1].clear() == 2
    assert [cache.get("k") for cache in caches] == [None, None, 2]


def test_stats_count_entries_bytes_and_this_objects_reads(cache):
    assert (cache.stats().entries, cache.stats().oldest) == (0, None)
    cache.set_many({"a": "x" * 1000, "b": 1})
    cache.get("a"), cache.get("z"), cache.get_many(["a", "b", "y"]), cache.fetch("b", never)
    stats = cache.stats()
    assert (stats.entries, stats.is_estimate, stats.hits, stats.misses) == (2, False, 4, 2)
    assert 1000 < stats.size < 1300
    assert abs(stats.oldest - datetime.now(UTC)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    "big", [bytes(LARGEST_VALUE + 1), "é" * LARGEST_VALUE, [0] * LARGEST_VALUE], ids=type
)
def test_a_value_over_the_limit_is_refused_with_word_of_the_old_one(cache, big):
    cache.set("k", "old")
    for write in (cache.set, cache.add, lambda key, value: cache.set_many({key: value})):
        with pytest.raises(ValueTooLarge, match=r"4,194,304 bytes.*older value, it is still there"):
            write("k", big)
    assert cache.get("k") == "old"


@pytest.mark.only("sqlite")
def test_a_value_that_would_fill_the_whole_cache_is_refused(make_cache):
    with pytest.raises(ValueTooLarge, match="max_size of 1,024 bytes"):
        make_cache(max_size="1kB").set("k", "x" * 1000)


def test_every_async_twin_does_what_its_method_does(cache):
    async def main():
        await cache.aset("a", 1, tags="tag")
        await cache.aset_many({"b": 2, "c": 3, "d": 4}, ttl=60)
        assert await cache.aget("a") == 1
        assert await cache.aget("z", default=5) == 5
        assert (await cache.aadd("a", 0), await cache.aadd("e", 0)) == (False, True)
        assert (await cache.aincrement("e", 3), await cache.adecrement(key="e")) == (3, 2)
        assert (await cache.atouch("e", ttl=0), await cache.adelete("b")) == (True, True)
        await cache.ainvalidate("tag")
        assert await cache.aget_many(["a", "b", "c", "e"]) == {"c": 3}
        assert (await cache.adelete_many(["c"]), await cache.atrim()) == (1, 1)
        assert ((await cache.astats()).entries, await cache.aclear()) == (2, 2)
        assert await cache.amigrate() == []

    asyncio.run(main())
    public = {name for name, _ in inspect.getmembers(Cache, callable) if name[0] != "_"}
    lonely = {name for name in public if f"a{name}" not in public and name[1:] not in public}
    assert lonely == {"close", "memoize"}


def test_async_gets_at_once_share_statements_and_get_their_own_copies(cache, statements):
    cache.set_many({str(number): [number] for number in range(100)})

    async def main():
        calls = [asyncio.create_task(cache.aget(str(n % 150), "miss")) for n in range(300)]
        await asyncio.sleep(0)
        calls[-1].cancel()
        return await asyncio.gather(*calls[:-1])

    statements.clear()
    found = asyncio.run(main())
    assert found == [[n % 150] if n % 150 < 100 else "miss" for n in range(299)]
    assert found[0] is not found[150]
    assert len(statements) < 100


class Color(enum.StrEnum):
    RED = "red"


@pytest.mark.only("sqlite")
def test_a_str_enum_is_the_key_that_it_spells(cache):
    cache.set(Color.RED, 1)
    assert cache.get("red") == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.get(7), BadKey, "must be a str, not int"),
        (lambda c: c.set(b"k", 1), BadKey, "must be a str, not bytes"),
        (lambda c: c.fetch("é" * 513, never), BadKey, "at most 1,024 bytes.*has 1,026"),
        (lambda c: c.get_many("abc"), BadKey, "a list of keys"),
        (lambda c: c.delete_many("abc"), BadKey, "a list of keys"),
        (lambda c: c.set_many("ab"), BadKey, "a dict of keys and values"),
        (lambda c: c.set_many(["ab"]), BadKey, "a dict of keys and values"),
        (lambda c: c.set("k", 1, tags=[7]), BadKey, "A tag must be a str"),
        (lambda c: c.invalidate(None), BadKey, "A tag must be a str"),
        (lambda c: c.set("k", 1, tags=map(str, range(101))), BadKey, "at most 100 tags"),
        (lambda c: c.set("k", 1, tll=5), UnknownOption, "Did you mean 'ttl'"),
        (lambda c: c.set("k", 1, stale=5), UnknownOption, "'stale'"),
        (lambda c: c.set("k", 1, ttl=-1), ConfigurationError, "ttl must be a duration"),
        (lambda c: c.touch("k", expires_at=datetime.now()), ConfigurationError, "time zone"),
        (lambda c: c.add("k", 1, ttl=1, expires_at=datetime.now(UTC)), ValueError, "not both"),
        (lambda c: c.set("k", {"a": [{1: 2}]}), UnstorableValue, r"value\['a'\]\[0\]"),
        (lambda c: c.set("k", "\ud800"), UnstorableValue, "lone surrogate"),
        (lambda c: c.fetch("k", 5), ConfigurationError, "compute must be a function"),
        (lambda c: Cache(max_sise=1), UnknownOption, "Did you mean 'max_size'"),
        (lambda c: Cache(namespce="a"), UnknownOption, "Did you mean 'namespace'"),
        (lambda c: Cache(namespace="a\n"), ConfigurationError, "control character"),
        (lambda c: Cache(coder="pikle"), UnknownOption, "Did you mean 'pickle'"),
    ],
)
def test_bad_input_is_refused_before_the_database_is_reached(untouched, call, error, message):
    with pytest.raises(error, match=message):
        call(untouched)


@pytest.mark.only("postgresql", "mariadb")
def test_missing_tables_are_a_mistake_to_raise_and_not_a_miss(url):
    cache = Cache(url, read_timeout=20)
    calls = [lambda key: cache.fetch(key, never), lambda key: asyncio.run(cache.aget(key))]
    for call in (cache.get, cache.delete, *calls):
        with pytest.raises(MigrationNeeded, match="`firm migrate`"):
            call("k")
    cache.close()
