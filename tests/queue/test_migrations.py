import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from firm_queue import Queue
from firm_queue.migrations import MIGRATIONS
from firm_queue.schema import metadata
from tests.queue.command_line import firm

VERSIONS = MIGRATIONS.version_table

# Each database's own catalog, because reflection leaves out collations and table options.
CATALOG = {
    "sqlite": [
        "SELECT t.name, t.sql LIKE '%WITHOUT ROWID%', t.sql LIKE '%COLLATE%', c.* "
        "FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.type = 'table'",
        "SELECT t.name, i.name, i.[unique], i.partial, c.* FROM sqlite_master t, "
        "pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c WHERE t.type = 'table'",
    ],
    "postgresql": [
        "SELECT table_name, column_name, ordinal_position, data_type, character_maximum_length, "
        "is_nullable, column_default, collation_name "
        "FROM information_schema.columns WHERE table_schema = 'public'",
        "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'",
        "SELECT relname, relpersistence, reloptions::text FROM pg_class "
        "WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace",
    ],
    "mysql": [
        "SELECT table_name, column_name, ordinal_position, column_type, is_nullable, extra, "
        "column_default, collation_name "
        "FROM information_schema.columns WHERE table_schema = DATABASE()",
        "SELECT table_name, index_name, seq_in_index, column_name, non_unique, sub_part "
        "FROM information_schema.statistics WHERE table_schema = DATABASE()",
        "SELECT table_name, engine FROM information_schema.tables WHERE table_schema = DATABASE()",
    ],
}


def catalog(url):
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as conn:
        rows = {
            tuple(row) for sql in CATALOG[conn.dialect.name] for row in conn.execute(sa.text(sql))
        }
    return {row for row in rows if row[0] != VERSIONS}


@pytest.fixture
def schema(other_url):
    """The catalog of a database whose tables were made straight from `firm_queue.schema`."""
    metadata.create_all(sa.create_engine(other_url, poolclass=sa.NullPool))
    found = catalog(other_url)
    assert {row[0] for row in found} == set(metadata.tables)
    return found


def statements(url):
    return firm("migrate", "--sql", "--database-url", url).stdout.split(";\n")[:-1]


def run(url, statements):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as conn:
        for statement in statements:
            conn.exec_driver_sql(statement)


def test_the_migrations_make_exactly_the_schema_and_leave_alembics_history_alone(
    url, engine, schema
):
    with closing(Queue(url)) as queue:
        assert (queue.migrate(), queue.migrate()) == (MIGRATIONS.revisions(), [])
    assert catalog(url) == schema
    assert set(sa.inspect(engine).get_table_names()) == {*metadata.tables, VERSIONS}


def test_of_several_migrations_at_once_one_does_the_work_and_all_succeed(url, schema):
    start = threading.Barrier(5)

    def migrate(_):
        with closing(Queue(url, timeout=60)) as queue:
            start.wait()
            applied = queue.migrate()
            queue.by_name("job").enqueue()
            return applied

    with ThreadPoolExecutor(5) as threads:
        assert sorted(threads.map(migrate, range(5))) == [[]] * 4 + [MIGRATIONS.revisions()]
    assert catalog(url) == schema


@pytest.mark.only("mariadb", "mysql")
@pytest.mark.parametrize("done", [1, 5, -1])
def test_a_migration_that_was_cut_short_is_finished_by_the_next(url, schema, done):
    run(url, statements(url)[:done])
    with closing(Queue(url)) as queue:
        assert queue.migrate()[-1] == MIGRATIONS.revisions()[-1]
    assert catalog(url) == schema


def test_the_printed_sql_makes_a_database_that_is_up_to_date_and_works(url, engine, schema):
    script = statements(url)
    assert catalog(url) == set()
    run(url, script)
    assert catalog(url) == schema
    assert "is up to date" in firm("migrate", "--check", "--database-url", url).stdout
    with closing(Queue(engine)) as queue:
        queue.job(lambda: None, name="job").enqueue()
        assert queue.drain() == 1


def test_check_fails_until_the_command_has_migrated_and_changes_nothing(url, engine, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url)
    said = [firm("migrate", "--check", status=1).stderr]
    assert sa.inspect(engine).get_table_names() == []
    said += [firm("migrate", *flags).stdout for flags in ([], [], ["--check"])]
    for text, expected in zip(
        said, ["needs 0001", "Applied 0001", *["up to date"] * 2], strict=True
    ):
        assert expected in text
        assert f":{sa.make_url(url).password}@" not in text


def test_sql_needs_no_server_and_starts_after_a_given_revision():
    url, last = "postgres:///shop?host=/no/such/directory", MIGRATIONS.revisions()[-1]
    assert 'COLLATE "C"' in firm("migrate", "--sql", "--database-url", url).stdout
    later = firm("migrate", "--sql", "--after", last, "--database-url", url)
    assert "firm_queue_jobs" not in later.stdout
    unknown = firm("migrate", "--sql", "--after", "9", "--database-url", url, status=1)
    assert "Unknown revision" in unknown.stderr
    assert "--check goes alone" in firm("migrate", "--sql", "--check", status=2).stderr
