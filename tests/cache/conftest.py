import pytest
import sqlalchemy as sa

from firm_cache import Cache
from firm_cache.schema import entries, invalidations


@pytest.fixture
def make_cache(url, errors):
    """Builds caches on the test's database. They are patient, because test machines are busy."""
    made = []

    def make(database=url, **settings):
        defaults = {"on_error": errors.append, "read_timeout": 20, "timeout": 20, "evict": False}
        made.append(Cache(database, **defaults | settings))
        made[-1].migrate()
        return made[-1]

    yield make
    for cache in made:
        cache.close()


@pytest.fixture
def cache(make_cache):
    return make_cache()


@pytest.fixture
def untouched(tmp_path):
    """A cache for calls that must not reach the database. The test fails if one does."""
    path = tmp_path / "untouched.db"
    yield Cache(path)
    assert not path.exists()


@pytest.fixture
def count_rows(sql):
    return lambda table=entries: sql(sa.select(sa.func.count()).select_from(table))[0][0]


@pytest.fixture
def pass_time(sql):
    """Moves every stored time back, which is the same as the database's clock moving on."""

    def by(seconds):
        step = sa.literal(round(seconds * 1_000_000), sa.BigInteger)
        times = ("written_at", "expires_at", "kept_until", "leased_until")
        sql(entries.update().values({name: entries.c[name] - step for name in times}))
        merged_at = invalidations.c.merged_at
        sql(invalidations.update().where(merged_at > 0).values(merged_at=merged_at - step))

    return by
