import pytest

from firm_audit import AuditLog, FirmError, KeyNeeded
from tests.audit.tampering import KEY, OTHER_KEY, change, fill

pytestmark = pytest.mark.only("sqlite")


def test_keys_rotate_while_old_and_new_processes_both_write(make_audit, monkeypatch):
    old, knowing = make_audit(), make_audit(key=[KEY, OTHER_KEY])
    monkeypatch.setenv("FIRM_AUDIT_KEY", f"{OTHER_KEY}, {KEY}")
    new = make_audit(key=None)
    for audit in (old, knowing, new, knowing, new):
        fill(audit, 2)
    assert new.verify().verified == knowing.verify().verified == 10
    assert (old.verify().position, make_audit(key=OTHER_KEY).verify().position) == (5, 1)
    assert "which was not given" in old.verify().problem


@pytest.mark.parametrize("before", [None, OTHER_KEY], ids=["no key", "a key that is lost"])
def test_signed_after_lets_a_log_take_up_a_key_which_then_protects_its_past(
    make_audit, tamper, before
):
    fill(make_audit(key=before), 3)
    strict, audit = make_audit(), make_audit(signed_after=3)
    assert not strict.verify().ok
    fill(audit, 2)
    assert audit.verify().verified == 5
    assert "Up to position 3" in audit.verify().unproven[0]
    tamper(change(2, action="other"))
    assert audit.verify().position == 2


@pytest.mark.parametrize("wrong", [None, OTHER_KEY])
@pytest.mark.parametrize("sealed", [0, 1])
def test_with_a_wrong_key_nothing_is_sealed_pruned_or_erased(make_audit, wrong, sealed):
    audit, stranger = make_audit(), make_audit(key=wrong)
    if sealed:
        fill(audit, 1)
    audit.record("a", actor="someone")
    for call in (stranger.checkpoint, lambda: stranger.prune(0), lambda: stranger.erase("someone")):
        with pytest.raises(KeyNeeded, match="FIRM_AUDIT_KEY"):
            call()
    assert (audit.seal(), audit.verify().verified) == (1, sealed + 1)


def test_a_weak_or_empty_key_is_refused_and_no_key_is_ever_shown(url, audit, tamper, monkeypatch):
    for weak in ("hunter2", "", [], [KEY, "hunter2"], 7):
        with pytest.raises(FirmError, match="at least 16") as refusal:
            AuditLog(url, key=weak)
        assert "hunter2" not in str(refusal.value)
    fill(audit, 1)
    assert KEY not in f"{audit!r} {audit.settings!r} {audit.verify()} {tamper.rows()}"
    monkeypatch.setenv("FIRM_AUDIT_KEY", "")
    with pytest.raises(FirmError, match="FIRM_AUDIT_KEY"):
        AuditLog(url)
