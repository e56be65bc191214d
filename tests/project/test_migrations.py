import importlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_queue import Queue
from tests.harness.command_line import firm


def use_queue(queue):
    queue.by_name("job").enqueue()
    assert queue.counts()["ready"]


def use_cache(cache):
    cache.set("key", 1, tags="tag")
    assert cache.get("key") == 1


def use_channel(channel):
    channel.broadcast("name", 1)
    assert channel.position()


def use_audit(audit):
    audit.record("action")
    assert audit.verify(audit.checkpoint()).verified


PACKAGES = {
    "queue": (Queue, use_queue),
    "cache": (Cache, use_cache),
    "channel": (Channel, use_channel),
    "audit": (AuditLog, use_audit),
}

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
    return {row for row in rows if not row[0].endswith(("_version", "sqlite_sequence"))}


@pytest.fixture(params=PACKAGES)
def package(request):
    name = request.param
    kind, use = PACKAGES[name]
    migrations = importlib.import_module(f"firm_{name}.migrations").MIGRATIONS
    return SimpleNamespace(
        only=("--only", name),
        open=lambda database, **settings: closing(kind(database, **settings)),
        use=use,
        revisions=migrations.revisions(),
        version_table=migrations.version_table,
        metadata=importlib.import_module(f"firm_{name}.schema").metadata,
    )


@pytest.fixture
def schema(package, other_url):
    """The catalog of a database whose tables were made straight from the package's `schema`."""
    package.metadata.create_all(sa.create_engine(other_url, poolclass=sa.NullPool))
    found = catalog(other_url)
    assert {row[0] for row in found} == set(package.metadata.tables)
    return found


def statements(package, url):
    script = firm("migrate", "--sql", *package.only, "--database-url", url).stdout
    # As MySQL's own client reads it.
    return re.sub(r"DELIMITER //\n(.*)//\nDELIMITER ;", r"\1;", script).split(";\n")[:-1]


def run(url, statements):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as conn:
        for statement in statements:
            conn.exec_driver_sql(statement)


def test_the_migrations_make_exactly_the_schema_and_leave_alembics_history_alone(
    package, url, engine, schema
):
    with package.open(url) as opened:
        assert (opened.migrate(), opened.migrate()) == (package.revisions, [])
    assert catalog(url) == schema
    tables = {*package.metadata.tables, package.version_table}
    assert set(sa.inspect(engine).get_table_names()) == tables


def test_of_several_migrations_at_once_one_does_the_work_and_all_succeed(package, url, schema):
    start = threading.Barrier(5)

    def migrate(_):
        with package.open(url, timeout=60) as opened:
            start.wait()
            applied = opened.migrate()
            package.use(opened)
            return applied

    with ThreadPoolExecutor(5) as threads:
        assert sorted(threads.map(migrate, range(5))) == [[]] * 4 + [package.revisions]
    assert catalog(url) == schema


@pytest.mark.only("mariadb", "mysql")
@pytest.mark.parametrize("done", [1, 5, -1])
def test_a_migration_that_was_cut_short_is_finished_by_the_next(package, url, schema, done):
    run(url, [one for one in statements(package, url) if "TRIGGER" not in one][:done])
    with package.open(url) as opened:
        assert opened.migrate()[-1] == package.revisions[-1]
    assert catalog(url) == schema


def test_the_tables_of_firm_1_are_named_and_left_alone(url, engine):
    run(url, ["CREATE TABLE firm_queue_alembic_version (version_num VARCHAR(32))"])
    assert "firm 1.0" in firm("migrate", "--only", "queue", "--database-url", url, status=1).stderr
    assert sa.inspect(engine).get_table_names() == ["firm_queue_alembic_version"]


def test_the_printed_sql_makes_a_database_that_is_up_to_date_and_works(
    package, url, engine, schema
):
    script = statements(package, url)
    assert catalog(url) == set()
    run(url, script)
    assert catalog(url) == schema
    assert "up to date" in firm("migrate", "--check", *package.only, "--database-url", url).stdout
    with package.open(engine) as opened:
        package.use(opened)
        assert [one._missing_triggers() for one in opened._databases] == [[]]


def test_check_fails_until_the_command_has_migrated_and_changes_nothing(url, engine, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url)
    said = [firm("migrate", "--check", status=1).stderr]
    assert sa.inspect(engine).get_table_names() == []
    said += [firm("migrate", *flags).stdout for flags in ([], [], ["--check"])]
    for text, expected in zip(
        said, ["needs 0001", "Applied 0001", *["up to date"] * 2], strict=True
    ):
        assert text.count(expected) == len(PACKAGES)
        assert f":{sa.make_url(url).password}@" not in text


def test_sql_needs_no_server_and_starts_after_a_given_revision(package):
    sql = ("migrate", "--sql", "--database-url", "postgres:///shop?host=/no/such/directory")
    assert 'COLLATE "C"' in firm(*sql).stdout
    later = firm(*sql, *package.only, "--after", package.revisions[-1]).stdout
    assert not any(table in later for table in package.metadata.tables)
    assert "Unknown revision" in firm(*sql, *package.only, "--after", "9", status=1).stderr
    assert "--check goes alone" in firm(*sql, "--check", status=2).stderr
    assert "--only" in firm(*sql, "--after", "0001", status=2).stderr
