import hashlib
import hmac
import json

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from firm_audit import FirmError, Tampered
from firm_audit.model import proof
from firm_audit.model.event import Row
from firm_audit.schema import events, marks, seals
from firm_core import keys
from tests.audit.tampering import KEY, change, delete, delete_seals, fill, mark

ASCII = st.characters(min_codepoint=32, max_codepoint=126)


def fails_at(result, position, words):
    __tracebackhide__ = True
    assert (result.ok, bool(result), result.position) == (False, False, position), result
    assert words in result.problem


@pytest.mark.parametrize("key", [KEY, None], ids=["with a key", "without"])
def test_a2_each_kind_of_tampering_is_found_at_its_place(kind, make_audit, tamper, key):
    audit = make_audit(key=key)
    fill(audit, 12, per_seal=4)
    checkpoint, rows = audit.checkpoint(), tamper.rows()

    def moved(row, to):
        return tamper.insert(row | {"id": to["id"], "position": to["position"]})

    def forged(position):
        return tamper.insert(rows[0] | {"id": position, "position": position, "uid": "f" * 24})

    cases = [
        ([change(6, data='{"number":7}')], 6, "not the one that was sealed"),
        ([change(9, action="a"), change(3, actor_id="2")], 3, "position 3"),
        ([delete(7)], 7, "missing"),
        ([delete(1, 2)], 1, "missing"),
        ([delete(11, 12)], 11, "missing"),
        ([delete(5, 6), moved(rows[4], rows[5]), moved(rows[5], rows[4])], 5, "not the one"),
        ([forged(-1)], -1, "inserted"),
        ([delete(5, 8), delete_seals(8, 8)], 5, "missing"),
        ([delete_seals(4, 4)], 1, "missing"),
        ([delete(9, 12), delete_seals(12)], 9, "cut off"),
        ([delete(1, 12), delete_seals(1)], 1, "reset"),
        ([delete(1, 4), delete_seals(4, 4), mark(4)], 1, "no such prune"),
    ]
    if kind != "sqlite":
        beside = rows[0] | {"id": 99, "uid": "f" * 24}
        cases += [([tamper.insert(beside | {"position": at})], at, "inserted") for at in (4, 6, 12)]
        cases += [([sa.delete(marks)], None, "mark")]
    else:
        as_jsonb = sa.text("UPDATE firm_audit_events SET actor_type = x'4755736572' WHERE id = 2")
        cases += [([as_jsonb], 2, "not the one"), ([mark("x")], None, "mark")]
        cases += [([sa.text("UPDATE firm_audit_seals SET leaves = 'x'")], 1, "changed")]
    if key:
        cases += [([forged(13)], 13, "does not match its signature")]
    for statements, position, words in cases:
        with tamper.undone():
            tamper(*statements)
            fails_at(audit.verify(checkpoint), position, words)
    assert audit.verify(checkpoint).verified == 12


def changed(old, column):
    """Any other value that the column can hold, with many that are close to the old one."""
    if isinstance(column.type, sa.Integer):
        values = st.integers(-(2**62), 2**62) | st.sampled_from([old - 1, old + 1])
    elif isinstance(old, bytes):
        flipped = st.tuples(st.integers(0, len(old) - 1), st.integers(1, 255)).map(
            lambda how: old[: how[0]] + bytes([old[how[0]] ^ how[1]]) + old[how[0] + 1 :]
        )
        values = flipped | st.sampled_from([b"", old[:-32], old + old[-32:]])
    else:
        text, longest = old or "", column.type.length or 100
        edited = st.tuples(
            st.integers(0, len(text)), st.text(ASCII, max_size=1), st.booleans()
        ).map(lambda how: text[: how[0]] + how[1] + text[how[0] + how[2] :])
        values = edited | st.sampled_from(["", text + " ", text.upper()]) | st.text(ASCII)
        values = values.filter(lambda new: len(new) <= longest)
    return (values | st.none() if column.nullable else values).filter(lambda new: new != old)


@pytest.mark.parametrize("key", [KEY, None], ids=["with a key", "without"])
def test_any_single_change_to_a_sealed_row_is_caught(kind, make_audit, tamper, key):
    audit = make_audit(key=key)
    fill(audit, 5, per_seal=3)
    audit.record("bare")
    audit.erase(("User", 2))
    saved = {table: tamper.rows(table) for table in (events, seals)}

    def catches_changes_to(table, column):
        (primary,) = table.primary_key

        @settings(max_examples=40 if kind == "sqlite" else 5)
        @given(st.sampled_from(saved[table]), st.data())
        def caught(row, data):
            taken = [
                one[column.name] for one in saved[table] if column.name in (primary.name, "uid")
            ]
            new = data.draw(changed(row[column.name], column).filter(lambda new: new not in taken))
            after = row | {column.name: new}
            tamper(sa.update(table).where(primary == row[primary.name]).values({column: new}))
            try:
                result = audit.verify()
            finally:
                again = sa.update(table).where(primary == after[primary.name])
                tamper(again.values({column: row[column.name]}))
            assert not result.ok
            if table is events and row["action"] != "audit.erased":
                assert result.position in (row["position"], new)

        caught()

    for table in saved:
        for column in table.c:
            if (kind, column.name) != ("sqlite", "position"):  # which is the id
                catches_changes_to(table, column)
    assert audit.verify().verified == 7


def test_without_the_key_a_new_chain_fails_and_without_any_only_a_checkpoint_shows_it(
    kind, make_audit, tamper
):
    audit, keyless = make_audit(), make_audit(key=None)
    fill(audit, 3)
    checkpoint = audit.checkpoint()
    tamper(delete(1, 3), delete_seals(1))
    if kind == "sqlite":
        tamper(sa.text("DELETE FROM sqlite_sequence"))
    fill(keyless, 5, per_seal=3)

    fails_at(audit.verify(), 1, "has no signature")
    fails_at(keyless.verify(checkpoint), 3, "rewritten or reset")
    assert keyless.verify().ok
    assert [line.split(",")[0] for line in keyless.verify().unproven] == [
        "Without a key",
        "Without a checkpoint",
    ]


def test_before_its_seal_an_event_cannot_be_forged_changed_or_repeated(kind, audit, tamper):
    fill(audit, 2)
    audit.record("unsealed", data=1)
    *_, last = tamper.rows()
    with tamper.undone():
        tamper(sa.update(events).where(events.c.id == last["id"]).values(data="2"))
        assert "does not match its signature" in audit.verify().problem
    index = "firm_audit_events_by_uid" + (
        " ON firm_audit_events" if kind in ("mysql", "mariadb") else ""
    )
    tamper(sa.text(f"DROP INDEX {index}"), tamper.insert(last | {"id": last["id"] + 1}))
    audit.seal()
    fails_at(audit.verify(), 4, "a copy")


@pytest.mark.only("sqlite")
def test_the_sealer_goes_on_past_damage_and_hides_none(audit, tamper):
    audit.record_many([{"action": "a"}] * 6)
    tamper(delete(2), change(4, action="b"))
    assert (audit.seal(), audit.verify(after=4).verified) == (5, 2)
    fails_at(audit.verify(), 2, "missing")
    fails_at(audit.verify(after=2), 4, "signature")
    assert "Nothing up to position 4 has been checked." in audit.verify(after=4).unproven


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("damage", "words"), [({"salts": "x"}, "salts"), ({"created_at": 2**62}, "impossible time")]
)
def test_an_event_that_was_broken_before_its_seal_does_not_pass(make_audit, tamper, damage, words):
    audit = make_audit(key=None)
    audit.record("a")
    tamper(change(1, **damage))
    fails_at(audit.verify(audit.checkpoint()), 1, words)


@pytest.mark.only("sqlite")
def test_an_erasure_cannot_be_made_to_vouch_for_another_persons_event(audit, tamper):
    fill(audit, 2)
    other = Row(**tamper.rows()[1], size=0)
    tamper(change(2, actor_id="1"))
    audit.erase(("User", 1))
    tamper(change(2, salts=proof.without(other, ["actor", "details"], "").salts))
    fails_at(audit.verify(), 2, "not recorded")


@pytest.mark.only("sqlite")
def test_an_erasure_counts_only_if_it_was_recorded(audit, tamper):
    fill(audit, 4)
    audit.erase(("Invoice", 1))
    first, second, *_ = (Row(**row, size=0) for row in tamper.rows())

    def erased(row, part):
        after = proof.without(row, [part], first.erased_by)._asdict()
        return change(row.position, **{name: after[name] for name in Row._fields[4:-1]})

    with tamper.undone():
        tamper(erased(second, "actor"))
        fails_at(audit.verify(), 2, "not recorded")
    tamper(erased(first, "actor"))
    fails_at(audit.verify(), 1, "not recorded")


@pytest.mark.only("sqlite")
def test_seals_that_are_made_anew_are_reported(audit, tamper, errors, monkeypatch):
    with monkeypatch.context() as patch:  # as if written long ago
        patch.setattr(keys, "reserve", range)
        audit.record_many([{"action": "a"}] * 2)
    fill(audit, 2)
    tamper(delete_seals(1))
    audit.seal()
    assert isinstance(errors.pop(), Tampered)
    assert "2 events, the first at position 1, waited over an hour" in audit.verify().unproven[-1]


@pytest.mark.only("sqlite")
def test_checkpoints_are_read_as_people_keep_them_and_a_broken_one_is_refused(audit):
    kept = [audit.checkpoint()]
    for _ in range(2):
        fill(audit, 2)
        kept.append(audit.checkpoint())
    assert audit.verify().checkpoint == kept[-1]
    for given_as in (kept, "\r\n".join(kept) + "\n\n", f" {kept[-1]}\n"):
        assert (audit.verify(given_as).ok, audit.verify(given_as).unproven) == (True, ())
    assert "Past the checkpoint at position 2" in audit.verify(kept[1]).unproven[0]
    fails_at(audit.verify(kept[-1].replace(":4:", ":3:")), 3, "not the one of the checkpoint")
    for broken in ("", [], kept[-1][:-1], 4):
        with pytest.raises(FirmError, match="not a checkpoint"):
            audit.verify(broken)


@pytest.mark.only("sqlite")
def test_the_bytes_are_those_that_the_docs_state(audit, tamper):
    """Written from docs/tamper-evidence.md alone, as an auditor would."""

    def written(*values):
        return json.dumps(values, separators=(",", ":")).encode()

    def mac(content):
        return hmac.new(KEY.encode(), content, "sha256").hexdigest()

    def signature(content):
        return f"{mac(b'firm_audit key')[:8]}:{mac(content)}"

    def part(salt, *values):
        return salt if len(salt) == 64 else hashlib.sha256(written(salt, *values)).hexdigest()

    fill(audit, 3, per_seal=2)
    audit.record("é", actor=("User", 'a "b" \\ '), data={"é": "\x7f\n"})
    audit.erase(("User", 1))
    leaves = {}
    for row in tamper.rows():
        salts = row["salts"].split(".")
        actor = part(salts[0], row["actor_type"], row["actor_id"], row["actor_name"])
        subject = part(salts[1], row["subject_type"], row["subject_id"], row["subject_name"])
        details = part(salts[2], row["correlation_id"], row["data"], row["context"])
        content = written("firm_audit event", row["uid"], row["action"], actor, subject, details)
        assert row["signature"] == signature(content)
        added = written(row["id"], row["position"], row["created_at"], row["signature"])
        leaves[row["position"]] = hashlib.sha256(content + added).digest()
    previous = "0" * 64
    for seal in tamper.rows(seals):
        first, last = seal["first_position"], seal["last_position"]
        assert seal["leaves"] == b"".join(leaves[at] for at in range(first, last + 1))
        summed = hashlib.sha256(seal["leaves"]).hexdigest()
        content = written("firm_audit seal", previous, first, last, seal["sealed_at"], summed)
        assert seal["signature"] == signature(content)
        previous = hashlib.sha256(content + written(seal["signature"])).hexdigest()
    assert audit.checkpoint() == f"firm-audit:5:{previous}"
