import random

import pytest
import sqlalchemy as sa

from firm_cache.model import sampling
from firm_cache.model.sampling import SAMPLE_SIZE, Drawn, Sample
from firm_cache.schema import entries, invalidations
from tests.harness.waiting import wait_until


@pytest.fixture
def true_size(sql):
    def of(namespace="default"):
        total = sa.select(sa.func.sum(entries.c.size)).where(entries.c.namespace == namespace)
        return int(sql(total)[0][0] or 0)

    return of


def test_the_oldest_write_goes_first_and_a_read_saves_nothing(make_cache):
    cache = make_cache(max_entries=4)
    for key in "abcdef":
        cache.set(key, 1)
    cache.set("a", 2), cache.increment("b"), cache.touch("c"), cache.get("d"), cache.add("e", 2)
    assert (cache.trim(), cache.trim()) == (2, 0)
    assert list(cache.get_many(list("abcdef"))) == list("abcf")


def test_what_has_expired_or_aged_goes_without_any_limit_of_size(make_cache, pass_time):
    cache = make_cache(max_size=None, max_age=1000)
    cache.set_many({f"k{number}": 1 for number in range(1200)}, ttl=10)
    cache.set("lasting", 1)
    pass_time(11)
    assert (cache.trim(), cache.get("lasting")) == (1200, 1)
    assert make_cache(max_age=5).trim() == 1


def test_a_namespace_that_is_no_longer_used_goes_by_its_own_max_age(
    make_cache, pass_time, count_rows
):
    make_cache(namespace="v1", max_age=100).set("k", 1)
    make_cache(namespace="for ever", max_age=None).set("k", 1)
    cache = make_cache(namespace="v2", max_age=1)
    pass_time(50)
    assert cache.trim() == 0
    pass_time(10**9)
    assert (cache.trim(), count_rows()) == (1, 1)


def test_c5_ten_times_the_limit_settles_near_it_with_the_newest_kept(make_cache, true_size):
    limits = {"small": 100_000, "large": 2_000_000}
    caches = {
        name: make_cache(namespace=name, max_size=limits[name], evict=True) for name in limits
    }
    caches["large"].set("bystander", 1)
    keys = [f"k{number}" for number in range(1000)]
    for key in keys:
        caches["small"].set(key, "x" * 900)
    wait_until(lambda: true_size("small") <= limits["small"])

    kept = list(caches["small"].get_many(keys))
    assert true_size("small") > 0.9 * limits["small"]
    assert kept == keys[-len(kept) :]
    assert caches["large"].get("bystander") == 1


@pytest.mark.parametrize("write", ["increment", "add", "fetch"])
def test_c5_every_kind_of_write_evicts(make_cache, true_size, write):
    cache = make_cache(max_size=2000, evict=True)
    for number in range(220):
        getattr(cache, write)(f"k{number}", int if write == "fetch" else 1)
    wait_until(lambda: true_size() <= 2000)
    assert true_size() > 1800
    assert cache.get("k219") is not None


@pytest.mark.slow
def test_c5_a_cache_too_big_to_count_settles_by_its_sample(make_cache, true_size):
    limit, sizes = 1_500_000, random.Random(1)
    cache = make_cache(max_size=limit, compress_from=None)
    values = {
        f"k{n}": bytes(20_000 if n % 500 == 0 else sizes.randrange(100)) for n in range(30_000)
    }
    cache.set_many(values)
    stats = cache.stats()
    assert stats.is_estimate
    assert (stats.entries, stats.size) == pytest.approx((30_000, true_size()), rel=0.06)

    cache.trim()
    assert true_size() == pytest.approx(limit, rel=0.06)
    kept = list(cache.get_many(values))
    assert kept == list(values)[-len(kept) :]


SHAPES = {
    "even": lambda draw: 200,
    "a few giants": lambda draw: 4_000_000 if draw.random() < 0.0005 else 100,
    "long tail": lambda draw: min(4_000_000, int(100 * draw.paretovariate(0.8))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_sample_finds_size_count_and_cut_for_any_mix_of_sizes(shape):
    draw = random.Random(7)
    sizes = [SHAPES[shape](draw) for _ in range(100_000)]
    rows = [
        Drawn(sampling.priority(draw.getrandbits(64) - 2**63, size), size, age, "")
        for age, size in enumerate(sizes)
    ]
    sample = Sample(sorted(rows, reverse=True)[: SAMPLE_SIZE + 1])
    assert (sample.size, sample.entries) == pytest.approx((sum(sizes), len(sizes)), rel=0.08)
    limit = sum(sizes) * 3 // 4
    (cut_at, _), is_last = sample.cut(limit, None)
    assert (sum(sizes[cut_at + 1 :]), is_last) == (pytest.approx(limit, rel=0.08), True)
    assert not sample.cut(limit // 10, None).is_last


def test_closing_does_the_eviction_that_is_owed(make_cache, count_rows):
    make_cache().set_many(dict.fromkeys(map(str, range(1100)), 1))
    cache = make_cache(max_entries=1000, evict=True)
    cache.set("one more", 1)
    cache.close()
    assert count_rows() == 1000


def test_invalidations_are_merged_in_the_background(make_cache, count_rows):
    cache = make_cache(evict=True)
    for _ in range(5):
        cache.invalidate("tag")
    wait_until(lambda: count_rows(invalidations) == 1)


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_eviction_passes_over_a_row_that_a_caller_has_locked(make_cache, engine):
    cache = make_cache(max_entries=1)
    cache.set_many(dict.fromkeys("abc", 1))
    with engine.begin() as conn:
        cache.set("a", 2, conn=conn)
        assert cache.trim() == 1
    assert cache.get_many(list("abc")) == {"a": 2, "c": 1}
