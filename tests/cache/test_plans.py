"""What keeps the cache fast, counted in statements and rows, never in time."""

from functools import partial

import pytest

from firm_cache.model.sampling import SAMPLE_SIZE
from firm_cache.store import evict, read, tags, write
from tests.cache.computing import never
from tests.harness.effort import effort


def test_a_get_a_set_and_a_fetch_that_hits_are_one_statement_each(cache, statements):
    cache.set("k", 1, ttl=60)
    cache.get("k"), cache.get("other"), cache.fetch("k", never)
    assert [sql.split()[0] for sql in statements] == ["INSERT", "SELECT", "SELECT", "SELECT"]


def test_bulk_calls_take_two_statements_for_each_250_keys(cache, statements):
    values = dict.fromkeys(map(str, range(1000)), 1)
    for call in (partial(cache.set_many, tags="tag"), cache.get_many):
        statements.clear()
        call(values)
        assert len(statements) == 8
    statements.clear()
    assert cache.delete_many(values) == 1000
    assert len(statements) == 12  # one more for the tags


def test_no_operation_reads_the_whole_table(make_cache, kind):
    cache, rows = make_cache(namespace="big"), 5 * SAMPLE_SIZE
    cache.set_many(dict.fromkeys(map(str, range(rows)), 1), tags="tag")
    cache.invalidate(map(str, range(rows // 4)))
    cache.trim()
    space, (database,) = cache._space, cache._databases
    some = [space.address(key) for key in "123"]
    ours = {"namespace": "big", "max_age": space.max_age}
    steps = 2 if kind == "sqlite" else 1

    def cost(work):
        return database.write(lambda tx: effort(kind, tx, lambda: work(tx)))

    for work in (
        lambda tx: read.one(tx, space, some[0]),
        lambda tx: read.small_ones(tx, space, some),
        lambda tx: write.delete(tx, space, some),
        lambda tx: evict.ENDED.next_batch(tx, {}),
        lambda tx: evict.AGED.next_batch(tx, ours),
        lambda tx: evict.OLDEST.delete(tx, ours | {"written_at": 2**62, "version": ""}, 3),
        lambda tx: evict.first_written(tx, space),
        lambda tx: tags.unmerged(tx, "big"),
        lambda tx: tags.merge(tx, "big", space.tags("1")),
        lambda tx: tags.prunable_before(tx, "big"),
        tags.some_namespace,
    ):
        assert cost(work) < 200
    assert cost(lambda tx: evict.sample(tx, space)) < 1.1 * steps * SAMPLE_SIZE


@pytest.mark.only("postgresql")
def test_batches_of_many_sizes_leave_the_server_few_plans_to_keep(make_cache):
    cache = make_cache(pool_size=1)
    for size in range(40):
        cache.set_many(dict.fromkeys(map(str, range(size)), 1))
    plans = cache._databases[0].read(
        lambda tx: tx.script("SELECT name FROM pg_prepared_statements")
    )
    assert 0 < len(plans) < 8
