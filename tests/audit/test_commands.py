import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from firm_audit import Ref
from tests.audit.tampering import KEY, change, delete, delete_seals, fill
from tests.harness.command_line import firm, firm_json, table
from tests.harness.waiting import wait_until

COMMAND = [sys.executable, "-m", "firm_contrib", "audit"]


@pytest.fixture(autouse=True)
def on(url, audit, monkeypatch):
    monkeypatch.setenv("FIRM_DATABASE_URL", url)
    monkeypatch.setenv("FIRM_AUDIT_KEY", KEY)


def background(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *arguments], text=True, **pipes)


@pytest.mark.only("sqlite", "mariadb")
def test_the_commands_list_page_and_export(audit, tmp_path):
    fill(audit, 4)
    audit.record("login", actor=Ref("User", "a:b", name="\x1b[2J\n"), data="é")

    assert firm_json("audit", "stats")["events"] == 5
    assert table("audit", "log", "--actor", "User:a:b")[1][-4:] == [
        *("login", "User:a:b", "(\\x1b[2J\\n)", '"é"')
    ]
    first = firm("audit", "log", "--prefix", "invoice.", "--limit", "3", "--since", "1h")
    (rest,) = firm_json("audit", "log", "--before", first.stderr.split()[-1])
    assert (rest["position"], rest["data"]) == (1, {"number": 1})
    assert firm("audit", "log", "--until", "2020-01-31").stdout == "No events.\n"
    assert "2h for an age" in firm("audit", "log", "--since", "2020", status=2).stderr
    assert "id after the colon" in firm("audit", "log", "--actor", "User:", status=2).stderr

    lines = firm("audit", "export", "--subject", "Invoice:2").stdout.splitlines()
    assert [json.loads(line)["position"] for line in lines] == [2]
    assert firm("audit", "export", "-o", str(tmp_path / "a.csv")).stderr == "Exported 5 events.\n"
    assert (tmp_path / "a.csv").read_text().startswith('"id","uid"')
    assert "Cannot write" in firm("audit", "export", "-o", str(tmp_path / "no/a"), status=1).stderr


@pytest.mark.only("sqlite", "postgresql")
def test_the_commands_seal_verify_erase_and_prune(audit, tamper, tmp_path):
    fill(audit, 3)
    audit.record("a")
    assert "unsealed    1 event" in firm("audit", "verify").stdout
    assert firm("audit", "seal").stdout == "Sealed 1 event.\n"
    checkpoint = firm("audit", "checkpoint").stdout
    (kept := tmp_path / "kept").write_text(checkpoint, encoding="utf-8-sig", newline="\r\n")
    assert firm_json("audit", "verify", "--checkpoint", checkpoint)["unproven"] == []

    with tamper.undone():
        tamper(change(2, action="b"))
        assert firm("audit", "verify", status=1).stdout.startswith(
            "FAILED: The event at position 2"
        )
    with tamper.undone():
        tamper(delete(4), delete_seals(4))
        assert firm_json("audit", "verify", "--checkpoint", str(kept), status=1)["position"] == 4
    assert "neither" in firm("audit", "verify", "--checkpoint", "nowhere", status=1).stderr
    assert "not a checkpoint" in firm("audit", "verify", "--checkpoint", "", status=1).stderr

    assert firm_json("audit", "erase", "User:1", "User:2", "--by", "User:9") == {"erased": 2}
    assert audit.history()[0].actor == ("User", 9)
    assert "kept for ever" in firm("audit", "prune", status=2).stderr
    assert "400d" in firm("audit", "prune", "--older-than", "400", status=1).stderr
    typo = ("--database-url", f"sqlite:///{tmp_path}/typo.db")
    assert "has no audit log" in firm("audit", "verify", *typo, status=1).stderr
    assert firm("audit", "prune", "--older-than", "0").stdout == "Deleted 6 events.\n"
    assert audit.history()[0].actor.type == "account"
    assert firm("audit", "verify").stdout.startswith("OK\n")


@pytest.mark.only("postgresql", "mysql")
def test_tail_follows_until_ctrl_c_and_misses_no_late_commit(audit, engine):
    audit.record("a", data="before")
    with background("tail", "--json", "--action", "a") as tail, engine.connect() as late:
        try:
            assert tail.stderr.readline() == "Following after position 1.\n"
            audit.record("a", data="late", conn=late)
            audit.record_many([{"action": "b"}, {"action": "a", "data": "quick"}])
            assert json.loads(tail.stdout.readline())["data"] == "quick"
            late.commit()
            assert json.loads(tail.stdout.readline())["data"] == "late"
        finally:
            tail.send_signal(signal.SIGINT)
        assert (tail.communicate(), tail.returncode) == (("", ""), 0)
    assert firm("audit", "tail", "--after", "0", "--count", "1").stdout.endswith('-  "before"\n')


@pytest.mark.only("sqlite", "mariadb")
def test_start_seals_and_prunes_until_stopped(audit):
    intervals = ("--seal-interval", "50ms", "--prune-interval", "50ms")
    with background("start", "--retention", "50ms", *intervals) as role:
        try:
            audit.record("old")
            wait_until(lambda: not audit.history(action="old"), timeout=30)
        finally:
            role.send_signal(signal.SIGTERM)
        assert "has deleted 1" in role.communicate()[1]
    assert (role.returncode, audit.verify().ok) == (0, True)


@pytest.mark.only("sqlite")
def test_long_work_shows_a_progress_bar_on_a_terminal_only(audit):
    fill(audit, 2500)
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "verify"], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert all(word in shown for word in (b"Verifying", b" 40%", b"100%"))
    assert firm("audit", "verify").stderr == ""
