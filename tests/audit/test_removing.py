import asyncio
import os
import signal
from contextlib import suppress

import pytest

from firm_audit import Ref, Tampered, eraser, walk
from firm_audit.store import prune
from tests.audit.tampering import KEY, change, delete, fill
from tests.harness.waiting import wait_until


def actions(audit):
    return [event.action for event in audit.history()]


def test_a_prune_deletes_the_old_events_only_and_is_recorded(audit, tamper):
    fill(audit, 5, per_seal=2)
    old, newest_old = audit.checkpoint(), audit.history()[0].created_at
    assert (audit.prune(), audit.prune(3600), len(audit.history())) == (0, 0, 5)
    wait_until(lambda: audit.record("young") and audit.history()[0].created_at > newest_old)
    audit._pruner._ago = lambda age: tamper.rows()[4]["created_at"]
    with audit.context(actor="operator"):
        deleted = audit.prune(1)

    (event,) = audit.history(action="audit.pruned")
    assert (event.actor, event.data["through"]) == ("operator", deleted)
    assert set(actions(audit)) == {"young", "audit.pruned"}
    result = audit.verify(old)
    assert (result.ok, result.pruned, result.unsealed) == (True, deleted, 0)


def test_a_log_that_is_pruned_to_nothing_goes_on_and_says_which_checkpoints_are_gone(audit):
    fill(audit, 2)
    first = audit.checkpoint()
    fill(audit, 2)
    assert (audit.prune(0), asyncio.run(audit.aprune(0))) == (4, 1)
    fill(audit, 1)
    result = audit.verify(first)
    assert (result.ok, result.verified, result.pruned) == (True, 2, 5)
    assert "position 2, and any before it, could not be compared" in result.unproven[0]


def test_a3_a_prune_that_is_killed_halfway_leaves_a_clean_log(audit, url, python, tamper):
    fill(audit, 25, per_seal=7)
    program = """
import os
from firm_audit import AuditLog
from firm_audit.store import prune
prune.BATCH, whole = 10, prune.some

def dying(tx, through):
    if (done := whole(tx, through))[1] == 20:
        os.kill(os.getpid(), 9)
    return done

prune.some = dying
AuditLog().prune(0)
"""
    process = python(program, os.environ | {"FIRM_DATABASE_URL": url, "FIRM_AUDIT_KEY": KEY})
    assert process.wait() == -signal.SIGKILL, process.stderr.read()

    result = audit.verify()
    assert (result.ok, result.pruned, result.verified) == (True, 10, 16)
    with tamper.undone():
        tamper(delete(11, 12))
        assert audit.verify().position == 11
    assert (audit.prune(0), audit.verify().verified) == (16, 1)


def test_a3_a_prune_stops_at_tampering_unless_it_is_forced(audit, tamper):
    fill(audit, 8, per_seal=3)
    tamper(change(5, created_at=0), delete(7))
    for _ in range(2):
        with pytest.raises(Tampered, match=r"position 5.*keep the evidence"):
            audit.prune(0)
        assert (audit.verify().pruned, audit.verify().position) == (4, 5)
    assert (audit.prune(0, force=True), audit.verify().ok) == (4, True)
    assert [event.data["forced"] for event in audit.history()] == [True]


@pytest.mark.only("sqlite")
def test_events_that_were_backdated_before_their_seal_are_not_pruned(audit, tamper):
    audit.record("a")
    tamper(change(1, created_at=1000))
    with pytest.raises(Tampered, match="signed clock"):
        audit.prune("400d")
    assert actions(audit) == ["a"]


@pytest.mark.only("sqlite", "postgresql")
@pytest.mark.parametrize("after_reads", range(2, 16))
def test_a_prune_or_erasure_at_any_point_of_a_verify_raises_no_alarm(
    make_audit, monkeypatch, after_reads
):
    monkeypatch.setattr(walk, "_WINDOW", 4)
    monkeypatch.setattr(prune, "BATCH", 3)
    audit, other = make_audit(), make_audit()
    audit.record("large", actor=("User", 1), data="x" * 5000)
    fill(audit, 8, per_seal=3)
    checkpoint = audit.checkpoint()
    audit.record("unsealed", actor=("User", 1))
    reads, read = iter(range(1000)), audit._reader.run

    def interrupted(work):
        if (number := next(reads)) == after_reads:
            other.erase(("User", 1))
        elif number == after_reads + after_reads % 3 + 1:
            other.prune(0)
        return read(work)

    audit._reader.run = interrupted
    assert audit.verify(checkpoint).problem is None


@pytest.mark.only("sqlite", "postgresql")
def test_with_a_retention_a_process_that_records_also_prunes(make_audit):
    audit = make_audit(seal=True, retention=0.05, prune_interval=0.05)
    audit.record("old")
    wait_until(lambda: audit.record("new") and "old" not in actions(audit)[-1:])
    assert audit.verify().ok


def test_an_erasure_removes_one_person_and_leaves_the_rest_provable(audit, tamper, monkeypatch):
    monkeypatch.setattr(eraser, "_BATCH", 2)
    person, admin = Ref("User", "ada-7", name="Ada"), Ref("User", 1, name="Admin")
    theirs = {
        "data": {"email": "ada@example.com"},
        "context": {"ip": "ada"},
        "correlation_id": "ada",
    }
    audit.record("paid", actor=person, subject=("Invoice", 42), **theirs)
    audit.record("banned", actor=admin, subject=person, data="ada" * 3000)
    audit.record("other", actor=admin, subject=("User", "ADA-7"), data={"kept": True})
    checkpoint = audit.checkpoint()
    audit.record_many([{"action": "login", "actor": person, "subject": person, **theirs}] * 3)

    with audit.context(actor=admin, context={"path": "/users/ada"}):
        assert audit.erase(("User", "ada-7"), reason="ticket 9") == 5

    texts = ("actor_id", "actor_name", "subject_id", "subject_name", "data", "context")
    stored = str([[row[name] for name in (*texts, "correlation_id")] for row in tamper.rows()])
    assert not any(word in stored for word in ("ada-7", "Ada", "ada@", "adaada", '"ada"', "/ada"))
    (paid,), (banned,) = audit.history(subject=("Invoice", 42)), audit.history(action="banned")
    assert (paid.erased, paid.actor, paid.data, paid.context) == (True, None, None, {})
    assert (banned.actor.name, banned.subject) == ("Admin", None)
    assert audit.history(action="other")[0].data == {"kept": True}
    records = audit.history(action="audit.erased")
    assert {(one.actor, one.data["reason"]) for one in records} == {(admin, "ticket 9")}
    assert (audit.verify(checkpoint).ok, audit.verify().erased) == (True, 5)
    assert audit.erase(person) == 0

    with audit.context(actor=admin):  # who erases their own account
        assert asyncio.run(audit.aerase(admin)) == 2 + len(records)
    assert "Admin" not in str(tamper.rows())
    assert audit.verify(checkpoint).problem is None
    assert (audit.prune(0) > 0, audit.verify().ok) == (True, True)


@pytest.mark.only("sqlite")
def test_an_erasure_that_is_cut_short_verifies_and_can_be_run_again(audit, monkeypatch):
    monkeypatch.setattr(eraser, "_BATCH", 2)
    fill(audit, 15)
    with suppress(ZeroDivisionError):
        audit.erase(("User", 1), progress=lambda done, total: 1 / 0)
    assert (audit.verify().ok, audit.verify().erased) == (True, 2)
    assert (audit.erase(("User", 1), ("User", 2)), audit.verify().erased) == (8, 10)


@pytest.mark.only("sqlite")
def test_an_erasure_does_not_launder_a_change(audit, tamper):
    fill(audit, 3)
    tamper(change(1, data="0"))
    audit.erase(("User", 1))
    assert audit.verify().position == 1
