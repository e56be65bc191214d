import csv
import io
import json
from datetime import UTC, date, datetime, timedelta, timezone
from functools import partial

import pytest

from firm_audit import FirmError, Ref, reader
from firm_audit.model.query import Query, place_of
from firm_audit.store import prune, read, seal, survey
from tests.harness.effort import effort

ACTIONS = ["a", "a b", "a.x", "a.y", "a%", "a_x", "A.x", "ab", "é.x", "b"]
IDS = ["x", "X", "x ", "é", "e"]


def paged(audit, limit, **filters):
    found, cursor = [], None
    while page := audit.history(limit=limit, before=cursor, **filters):
        assert len(page) <= limit
        found, cursor = found + page, page[-1].cursor
    return [event.data for event in found]


@pytest.mark.parametrize("most_actions", [100, 1])
def test_each_filter_pages_through_exactly_its_events(audit, monkeypatch, most_actions):
    monkeypatch.setattr(reader, "_MOST_ACTIONS", most_actions)
    entries = [
        {
            "action": ACTIONS[number % 10],
            "actor": ("User", IDS[number % 7 % 5]),
            "subject": ("User", IDS[number % 3]),
            "correlation_id": IDS[number % 4],
            "data": number,
        }
        for number in range(90)
    ]
    for start in (0, 30, 60):
        audit.record_many(entries[start : start + 30])

    def matches(entry, name, value):
        return entry["action"].startswith(value) if name == "prefix" else entry[name] == value

    for filters in [
        {},
        *({"action": action} for action in ("a", "A.x", "none")),
        *({"prefix": prefix} for prefix in ("", "a", "a.", "a ", "a%", "a_", "é", "c")),
        *({"actor": ("User", key)} for key in IDS),
        {"subject": ("User", "x")},
        {"correlation_id": "x "},
        {"actor": ("User", "x"), "prefix": "a "},
        {"subject": ("User", "X"), "action": "a b", "correlation_id": "X"},
    ]:
        wanted = [one for one in entries if all(matches(one, *pair) for pair in filters.items())]
        expected = [one["data"] for one in wanted]
        assert paged(audit, 13, **filters) == expected[::-1], filters
        audit.export(file := io.StringIO(), **filters)
        assert [json.loads(line)["data"] for line in file.getvalue().splitlines()] == expected


def test_since_includes_its_time_and_until_does_not(audit):
    times = []
    while len(times) < 3:
        uid = audit.record("a")
        times = sorted({event.created_at for event in audit.history()})
    middle = times[1].astimezone(timezone(timedelta(hours=5)))
    for filters, expected in [
        ({"since": middle}, times[1:]),
        ({"until": middle}, times[:1]),
        ({"since": middle, "until": times[2], "prefix": "a"}, [middle]),
        ({"uid": uid}, times[2:]),
    ]:
        assert sorted({event.created_at for event in audit.history(**filters)}) == expected


@pytest.mark.only("sqlite")
def test_a_search_that_makes_no_sense_is_refused(audit):
    for arguments, complaint in [
        ({"since": datetime(2030, 1, 1)}, "time zone"),
        ({"until": date(2030, 1, 1)}, "time zone"),
        ({"before": "7"}, "cursor"),
        ({"limit": 0}, "1 or more"),
        ({"limit": 10_001}, "at most 10,000"),
        ({"subjekt": "a"}, "Did you mean 'subject'"),
        ({"subject": ("Invoice", None)}, "no id"),
    ]:
        with pytest.raises(FirmError, match=complaint):
            audit.history(**arguments)


@pytest.mark.slow
def test_no_search_reads_more_in_a_large_log(kind, audit, sql):
    rare = {"actor": "rare", "subject": "rare", "correlation_id": "rare"}
    audit.record_many([{"action": "rare.one", **rare}] * 3)
    common = {"action": "common", "actor": "a", "subject": "a", "correlation_id": "a"}
    audit.record_many([common] * 12_000)
    audit.seal()
    if kind == "postgresql":
        with audit._database.connector.engine.connect() as conn:
            conn.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ANALYZE")
    oldest = audit.history(action="rare.one")[0]
    newest_first = partial(read.by_time, limit=5, newest_first=True)
    works = [
        *(
            partial(newest_first, query=Query.of(filters), past=past)
            for past in (None, place_of(oldest))
            for filters in [
                {},
                *({name: value} for name, value in [*rare.items(), *common.items()]),
                {"action": "rare.one"},
                {"uid": oldest.uid},
                {"since": datetime.now(UTC) + timedelta(1)},
                {"actor": "a", "since": datetime.now(UTC) + timedelta(1)},
            ]
        ),
        partial(read.actions_with, prefix="r", most=100),
        partial(read.by_position, after=6000, through=10**6, limit=5),
        partial(read.waiting, after=0, through=10**6, limit=5),
        partial(survey.unsealed, sealed=12_003),
        survey.mark,
        seal.head,
        prune.oldest,
    ]

    def efforts(tx, work):
        # PostgreSQL turns to a plan for any values after five runs.
        return [effort(kind, tx, partial(work, tx)) for _ in range(7)]

    for work in works:
        assert max(audit._database.write(partial(efforts, work=work))) < 150, work


@pytest.mark.only("sqlite")
def test_an_export_has_every_field_and_is_one_ascii_line_an_event(audit, tmp_path):
    name = "Zoë\u2028\x1b[2J\n"
    uid = audit.record(
        "a", actor=Ref("User", 7, name), subject="system", data={"on": date(2030, 1, 31)}
    )
    audit.record("large", data="é" * 5000, context={"ip": "::1"}, correlation_id="r")
    path = tmp_path / "out"
    assert audit.export(path) == 2

    first, second = map(json.loads, path.read_text(encoding="ascii").splitlines())
    assert datetime.fromisoformat(first.pop("created_at")) == audit.history()[1].created_at
    assert first == {
        "id": 1,
        "uid": uid,
        "position": 1,
        "action": "a",
        "actor": {"type": "User", "id": "7", "name": name},
        "subject": {"type": "system", "id": None, "name": None},
        "correlation_id": None,
        "data": {"on": {"$t": "date", "v": "2030-01-31"}},
        "context": {},
        "erased": False,
    }
    assert (second["data"], second["context"]) == ("é" * 5000, {"ip": "::1"})


@pytest.mark.only("sqlite")
def test_in_csv_no_cell_is_a_formula(audit, tmp_path):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\n=1", "\uff1d1", "'quoted"]
    for text in [*risky, 'a,"b"\nZoë']:
        audit.record("=act", actor=Ref("User", text, text), correlation_id=text, data=-5)
    audit.export(path := tmp_path / "out.CSV")

    with path.open(newline="", encoding="utf-8") as file:
        *rows, harmless = csv.DictReader(file)
    for row, text in zip(rows, risky, strict=True):
        assert row["actor_id"] == row["actor_name"] == row["correlation_id"] == f"'{text}"
        assert (row["action"], row["data"], row["subject_id"]) == ("'=act", "'-5", "")
    assert harmless["actor_name"] == 'a,"b"\nZoë'


@pytest.mark.only("sqlite")
def test_an_export_that_fails_leaves_the_file_as_it_was(audit, tmp_path):
    audit.record_many([{"action": "a"}] * 1500)
    (folder := tmp_path / "exports").mkdir()
    (path := folder / "out").write_text("before")
    path.chmod(0o600)
    with pytest.raises(ZeroDivisionError):
        audit.export(path, progress=lambda done, total: 1 / 0)
    assert [one.read_text() for one in folder.iterdir()] == ["before"]
    heard = []
    assert audit.export(path, progress=lambda *both: heard.append(both)) == 1500
    assert (heard, path.stat().st_mode & 0o777) == ([(1000, 1500)], 0o600)
