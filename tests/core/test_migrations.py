"""The migrations runner, on a made-up package whose history has more than one revision."""

from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa

from firm_core.database import Database
from firm_core.errors import DatabaseError, MigrationNeeded
from firm_core.events import Events
from firm_core.migrations import Migrations

CREATE = "op.create_table('notes', sa.Column('id', sa.Integer))"
ADD = "op.add_column('notes', sa.Column('share', sa.String(9), server_default='100%'))"
BREAK = "op.execute('SELECT no_such_column FROM notes')"


@pytest.fixture
def release(engine, tmp_path_factory):
    """`release(*upgrades)` gives the database as a release with those revisions sees it."""
    with ExitStack() as stack:

        def make(*upgrades):
            versions = tmp_path_factory.mktemp("release") / "versions"
            versions.mkdir()
            for number, body in enumerate(upgrades, start=1):
                before = f"{number - 1:04}" if number > 1 else None
                (versions / f"{number:04}_step.py").write_text(
                    f"import sqlalchemy as sa\nrevision = '{number:04}'\n"
                    f"down_revision = {before!r}\ndef upgrade(op): {body}\n"
                )
            options = {"pool_size": 2, "timeout": 10, "stall_timeout": 15, "notify": False}
            database = Database(
                engine, Migrations("notes", versions.parent), Events("firm.test", {}), **options
            )
            return stack.enter_context(closing(database))

        yield make


def rows(engine, sql):
    with engine.begin() as conn:
        return conn.execute(sa.text(sql)).all()


def test_a_new_release_refuses_old_tables_and_an_old_one_outlasts_the_upgrade(release, engine):
    assert release(CREATE).migrate() == ["0001"]
    new = release(CREATE, ADD)
    with pytest.raises(MigrationNeeded, match=r"out of date\. Run `firm migrate`"):
        new.check()
    assert new.migrate() == ["0002"]
    new.check()
    old = release(CREATE)
    old.write(lambda tx: tx.script("INSERT INTO notes (id) VALUES (1)"))
    assert old.migrate() == []
    assert rows(engine, "SELECT * FROM notes") == [(1, "100%")]
    assert rows(engine, "SELECT * FROM notes_version") == [("0002",)]


def test_a_revision_that_fails_is_not_recorded_and_can_be_run_again(release, kind, engine):
    release(CREATE).migrate()
    with pytest.raises(DatabaseError, match="no_such_column"):
        release(CREATE, f"{ADD}; {BREAK}").migrate()
    if kind in ("sqlite", "postgresql"):  # the others cannot undo a change of the schema
        assert len(sa.inspect(engine).get_columns("notes")) == 1
    assert release(CREATE, ADD).migrate() == ["0002"]


def test_the_sql_after_a_revision_upgrades_a_database_that_has_it(release, engine):
    release(CREATE).migrate()
    new = release(CREATE, ADD)
    with engine.begin() as conn:
        for statement in new.migrations.sql(new.connector.dialect, "0001").split(";")[:-1]:
            conn.execute(sa.text(statement))
    assert new.pending_migrations() == []
    assert len(sa.inspect(engine).get_columns("notes")) == 2
