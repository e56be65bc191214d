import os
import pickle
from compression import zstd
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import pytest
import sqlalchemy as sa

from firm_cache import Cache, UnreadableEntry
from firm_cache.schema import entries
from firm_core.errors import ConfigurationError, UnstorableValue

OLD, NEW = "an old secret of at least 32 characters", "a new secret of at least 32 characters"
VALUES = [
    *("", "Größe 🙂\0", b"", bytes(range(256)), 0, 2**70, 1.0, 1e22, True, None, [], {}),
    *({"b": [1, {"$t": "date", "v": b"\xff"}], "a": "é" * 5000}, "x" * 5000, os.urandom(5000)),
    [datetime(2030, 1, 1, tzinfo=UTC), timedelta(1), Decimal("9.90"), UUID(int=1)],
]


@pytest.fixture
def stored(sql):
    return lambda: [bytes(value) for (value,) in sql(sa.select(entries.c.value))]


@pytest.mark.parametrize("coder", ["json", "msgpack", "pickle"])
def test_values_come_back_equal_and_of_the_same_type(make_cache, coder):
    for encryption in ({}, {"encryption_keys": NEW}):
        cache = make_cache(coder=coder, **encryption)
        for value in VALUES:
            cache.set("k", value)
            assert repr(cache.get("k")) == repr(value)


@pytest.mark.only("sqlite")
def test_only_pickle_takes_any_object_and_only_when_chosen(make_cache, errors, stored):
    plain, packed, pickled = (make_cache(coder=name) for name in ("json", "msgpack", "pickle"))
    packed.set("k", [b"\xff" * 100])
    assert len(stored()[0]) < 110
    assert plain.get("k") == pickled.get("k") == [b"\xff" * 100]
    for cache in (plain, packed):
        with pytest.raises(UnstorableValue):
            cache.set("k", (Fraction(1, 3),))
    with pytest.raises(UnstorableValue, match="cannot be pickled"):
        pickled.set("k", lambda: 1)
    pickled.set("k", (Fraction(1, 3),))
    assert (pickled.get("k"), plain.get("k")) == ((Fraction(1, 3),), None)
    assert 'needs coder="pickle"' in str(errors.pop())


@pytest.mark.only("sqlite")
def test_large_values_are_compressed_where_that_helps(make_cache, stored):
    cache, uncompressed = make_cache(), make_cache(compress_from=None)
    for writer, value, sizes in [
        (cache, "x" * 100_000, range(100)),
        (cache, "x" * 1000, [1001]),
        (cache, os.urandom(100_000), [100_001]),
        (uncompressed, "x" * 100_000, [100_001]),
    ]:
        writer.set("k", value)
        assert len(stored()[0]) in sizes
        assert cache.get("k") == uncompressed.get("k") == value


def test_keys_rotate_and_nothing_plain_is_stored_or_believed(make_cache, stored, errors):
    old, both, new = (make_cache(encryption_keys=keys) for keys in (OLD, [NEW, OLD], [NEW]))
    old.set_many({"a": "card 4242", "b": "card 4242"})
    assert len(set(stored())) == 2
    assert not any(b"4242" in value for value in stored())
    assert (both.get("a"), both.increment("n"), new.increment("n")) == ("card 4242", 1, 2)
    assert (both.touch("b"), new.get("b")) == (True, "card 4242")
    assert (new.get("a"), make_cache().get("a")) == (None, None)
    make_cache().set("a", "planted")
    assert both.get("a") is None
    reasons = [str(error).rpartition(": ")[2] for error in errors]
    assert reasons == [
        "none of the encryption_keys opens it",
        "it needs encryption_keys",
        "it is not encrypted",
    ]
    errors.clear()


@pytest.mark.only("sqlite")
def test_an_encrypted_value_cannot_be_moved_to_another_key(make_cache, sql, stored, errors):
    cache = make_cache(encryption_keys=NEW)
    cache.set("admin", True)
    (admins,) = stored()
    cache.set("guest", False)
    sql(entries.update().values(value=admins))
    assert cache.get_many(["admin", "guest"]) == {"admin": True}
    assert errors.pop().key == "guest"


def test_secrets_come_from_the_environment_and_are_never_shown(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("FIRM_CACHE_ENCRYPTION_KEYS", f"{NEW}, {OLD}\n")
    cache = Cache(tmp_path / "db")
    assert cache.settings.encryption_keys == (NEW.encode(), OLD.encode())
    assert "secret" not in f"{cache!r} {cache.settings!r} {caplog.text}".replace(str(tmp_path), "")
    for wrong in ("hunter2", [NEW, "hunter2"], None, "", []):
        with pytest.raises(ConfigurationError, match="at least 32 characters") as refusal:
            Cache(encryption_keys=wrong)
        assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("FIRM_CACHE_ENCRYPTION_KEYS", "")
    with pytest.raises(ConfigurationError, match="FIRM_CACHE_ENCRYPTION_KEYS must be"):
        Cache()


class Planted:
    def __reduce__(self):
        return pytest.fail, ("It was unpickled.",)


DAMAGE = [
    *(b"", b"?", b'J{"card 4242', b"T\xff", b"Znonsense", b'J{"$t":"os.system","v":"id"}'),
    b"J" + b"[" * 100_000,
    b"P" + pickle.dumps(Planted()),
    b"Z" + zstd.compress(b"B" + bytes(2**26)),
]


def test_an_entry_that_cannot_be_decoded_is_a_miss_and_is_reported(cache, sql, errors, caplog):
    def damaged(value):
        cache.set("token-1234", 1)
        sql(entries.update().values(value=value))
        return "token-1234"

    for value in DAMAGE:
        assert (cache.get(key := damaged(value), "miss"), cache.get_many([key])) == ("miss", {})
        assert cache.fetch(key, lambda: 2) == cache.get(key) == 2
    assert cache.add(damaged(b"?"), 1)
    assert cache.increment(damaged(b"?")) == 1
    assert [(type(e), e.key) for e in errors] == [(UnreadableEntry, key)] * (3 * len(DAMAGE) + 2)
    assert not any("4242" in str(error) or key in str(error) for error in errors)
    assert len(caplog.records) == 1
    errors.clear()
