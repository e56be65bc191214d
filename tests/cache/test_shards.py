import asyncio

import pytest

from firm_cache import Cache
from firm_core.errors import ConfigurationError, DatabaseUnavailable, WrongConnection
from tests.cache.computing import never

VALUES = {f"k{number}": number for number in range(1200)}


@pytest.fixture
def shards(url, other_url, tmp_path):
    return {"a": url, "b": other_url, "c": tmp_path / "c.db"}


def test_every_operation_spreads_over_the_shards(make_cache, shards):
    cache = make_cache(None, shards=shards, max_entries=100)
    cache.set_many(VALUES, tags="tag")
    shares = [make_cache(url).get_many(VALUES) for url in shards.values()]
    assert all(340 < len(share) < 460 for share in shares)
    assert (cache.get_many(VALUES), cache.stats().entries) == (VALUES, 1200)
    for key in (next(iter(share)) for share in shares):
        assert cache.fetch(key, never) == VALUES[key]
        assert asyncio.run(cache.aincrement(key)) == cache.get(key) == VALUES[key] + 1
    assert cache.delete_many(list(VALUES)[:100]) == 100
    cache.invalidate("tag")
    assert (cache.get_many(VALUES), cache.trim(), cache.clear()) == ({}, 800, 300)


@pytest.mark.only("sqlite")
def test_a_new_shard_takes_only_its_share_whatever_the_order(make_cache, shards, tmp_path):
    make_cache(None, shards=shards).set_many(VALUES)
    grown = make_cache(None, shards={"d": tmp_path / "d.db", **dict(reversed(shards.items()))})
    moved = VALUES.keys() - grown.get_many(VALUES)
    assert 240 < len(moved) < 360
    grown.set_many(VALUES)
    assert make_cache(tmp_path / "d.db").get_many(VALUES).keys() == moved


@pytest.mark.only("postgresql", "mariadb")
def test_a_dead_shard_costs_only_its_own_keys(make_cache, shards, proxy, errors):
    relay = proxy(shards["a"])
    cache = make_cache(None, shards=shards | {"a": relay.url})
    cache.set_many(VALUES)
    alive = VALUES.keys() - make_cache(shards["a"]).get_many(VALUES)
    relay.close()

    assert cache.get_many(VALUES).keys() == alive
    assert {type(error) for error in errors} == {DatabaseUnavailable}
    errors.clear()
    cache.set(min(alive), 0)
    with pytest.raises(DatabaseUnavailable):
        cache.set_many(dict.fromkeys(VALUES, "new"), tags="tag")
    assert cache.get_many(alive) == dict.fromkeys(alive, "new")
    with pytest.raises(DatabaseUnavailable):
        cache.invalidate("tag")
    assert cache.get_many(alive) == {}


@pytest.mark.only("sqlite")
def test_what_shards_cannot_do_is_explained(make_cache, shards, engine):
    with engine.begin() as conn, pytest.raises(WrongConnection, match="after the commit"):
        make_cache(None, shards=shards).delete("k", conn=conn)
    for wrong in (list(shards.values()), {}, {"a": None}):
        with pytest.raises(ConfigurationError, match="a name that will not change"):
            Cache(shards=wrong)
    with pytest.raises(ConfigurationError, match="not both"):
        Cache(shards["a"], shards=shards)
