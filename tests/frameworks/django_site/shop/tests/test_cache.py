import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

from django.core.cache import CacheKeyWarning, cache, caches
from django.http import HttpResponse
from django.test import RequestFactory, TestCase, TransactionTestCase
from django.views.decorators.cache import cache_page

from firm_contrib.testing import Harness
from shop.models import Order


class Contract:
    def setUp(self):
        self.firm = self.enterContext(Harness())

    def test_any_object_that_pickles_comes_back(self):
        order = Order.objects.create(name="a")
        for value in (None, (1, {2: {3}}), order, b"\0", "\ud800", True, 1.5, 2**80):
            cache.set("key", value)
            assert cache.get("key", "missing") == value
            assert type(cache.get("key")) is type(value)
        with self.assertRaises(pickle.PickleError):
            cache.set("key", lambda: 1)
        assert "key" in cache
        assert (cache.delete("key"), cache.delete("key"), cache.has_key("key")) == (
            True,
            False,
            False,
        )

    def test_timeouts(self):
        cache.set("default", 1)
        cache.set("never", 1, None)
        cache.set_many({"month": 1}, 30 * 86400)
        cache.set("touched", 1, 1)
        assert (cache.touch("touched", 1000), cache.touch("absent")) == (True, False)
        for at_once in (0, -1):
            cache.set("gone", 1)
            cache.set("gone", 2, at_once)
            assert cache.add("gone", 3, at_once)
            assert cache.get("gone") is None
        keys = ["default", "touched", "month", "never"]
        for left, seconds in enumerate((290, 20, 20 * 86400, 20 * 86400)):
            self.firm.travel(seconds)
            assert list(cache.get_many(keys)) == keys[left:]

    def test_add_and_get_or_set_keep_what_is_there(self):
        assert (cache.add("key", 1), cache.add("key", 2)) == (True, False)
        assert (cache.get_or_set("key", 3), cache.get_or_set("new", lambda: None)) == (1, None)
        assert cache.get("new", "missing") is None

    def test_counters(self):
        with self.assertRaises(ValueError):
            cache.incr("count")
        cache.set_many({"count": 1, "float": 0.5}, 100)
        assert (cache.incr("count", 9), cache.decr("count", 11), cache.incr("float")) == (
            10,
            -1,
            1.5,
        )
        self.firm.travel(101)
        assert cache.get("count") is None

    def test_versions_and_aliases_are_apart(self):
        cache.set("key", "one")
        caches["other"].set("key", "other")
        assert cache.incr_version("key") == 2
        assert (cache.get("key"), cache.get_many(["key"], version=2)) == (None, {"key": "one"})
        cache.clear()
        assert (cache.get("key", version=2), caches["other"].get("key")) == (None, "other")

    def test_any_key_works_and_an_unportable_one_warns(self):
        keys = [7, "Case", "case", "a b\0", "é" * 3000 + "a", "é" * 3000 + "b"]
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert cache.set_many({key: n for n, key in enumerate(keys)}) == []
            cache.delete_many(keys[:1])
            assert cache.get_many(keys) == {key: n for n, key in enumerate(keys) if n}
        assert CacheKeyWarning in {one.category for one in caught}

    def test_too_large_a_value_is_not_stored_and_leaves_no_older_one(self):
        cache.set("page", "old")
        assert cache.set_many({"page": os.urandom(5 * 2**20), "small": 1}) == ["page"]
        assert cache.get_many(["page", "small"]) == {"small": 1}

    async def test_the_async_methods(self):
        await cache.aset("key", 1)
        assert (await cache.aadd("key", 2), await cache.aincr("key")) == (False, 2)
        await cache.aset_many({"a": 1})
        assert await cache.aget_many(["a", "b", "key"]) == {"a": 1, "key": 2}
        assert (await cache.adelete("a"), await cache.aget("a")) == (True, None)

    def test_a_view_is_cached(self):
        view = cache_page(60)(lambda request: HttpResponse(os.urandom(8)))
        assert len({view(RequestFactory().get("/")).content for _ in range(3)}) == 1


class InATestCase(Contract, TestCase):
    pass


class WithCommits(Contract, TransactionTestCase):
    def test_incr_is_atomic(self):
        cache.set("count", 0)
        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(lambda _: cache.incr("count"), range(40))) == [*range(1, 41)]
