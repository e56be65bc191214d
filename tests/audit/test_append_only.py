import logging

import pytest
import sqlalchemy as sa

from firm_audit.schema import events, seals
from tests.audit.tampering import fill
from tests.harness.command_line import firm
from tests.harness.databases import USER


def other_value(column):
    if isinstance(column.type, sa.LargeBinary):
        return b"x"
    return 99 if isinstance(column.type, sa.Integer) else "x"


def test_the_database_refuses_every_stray_update_and_delete(kind, audit, sql):
    fill(audit, 2)
    audit.record("unsealed")
    stray = [sa.delete(events), sa.delete(seals), sa.delete(events).where(events.c.id == 3)]
    for table, key in [(events, 1), (events, 3), (seals, 2)]:
        row = sa.update(table).where(next(iter(table.primary_key)) == key)
        stray += [
            row.values({column: other_value(column)})
            for column in table.c
            if column.name != "position" or (key == 1 and kind != "sqlite")
        ]
    if kind == "postgresql":
        stray += [sa.text(f"TRUNCATE {table.name}") for table in (events, seals)]
    for statement in stray:
        with pytest.raises(sa.exc.DBAPIError, match="append-only"):
            sql(statement)
    assert (audit.verify().verified, audit.verify().unsealed) == (2, 1)


def test_an_account_that_may_not_create_triggers_migrates_and_hears_what_is_missing(
    kind, own_server, make_audit, caplog
):
    if kind != "postgresql":  # as hosted servers have it
        own_server.stop()
        own_server.options.append("--log-bin=binlog")
        own_server.start()
    url = own_server.create_database()

    def allow(is_allowed):
        if kind == "postgresql":
            verb = "GRANT TRIGGER ON {} TO" if is_allowed else "REVOKE TRIGGER ON {} FROM"
            with sa.create_engine(url, poolclass=sa.NullPool).begin() as conn:
                conn.exec_driver_sql(f"ALTER DEFAULT PRIVILEGES {verb.format('TABLES')} {USER}")
                conn.exec_driver_sql(f"{verb.format('ALL TABLES IN SCHEMA public')} {USER}")
        else:
            with own_server.admin() as conn:
                conn.exec_driver_sql(f"SET GLOBAL log_bin_trust_function_creators = {is_allowed}")

    def warnings():
        found = [one.message for one in caplog.records if one.levelno == logging.WARNING]
        caplog.clear()
        return found

    allow(False)
    audit = make_audit(url)
    (warning,) = warnings()
    assert "firm_audit_events_no_delete" in warning
    assert "TRIGGER" in warning
    firm("migrate", "--check", "--only", "audit", "--database-url", url)
    assert warnings() == [warning]
    fill(audit, 3)
    assert (audit.erase(("User", 1)), audit.verify().ok) == (1, True)

    allow(True)
    assert (audit.migrate(), warnings()) == ([], [])
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as conn, pytest.raises(sa.exc.DBAPIError, match="append-only"):
        conn.execute(sa.delete(events))
