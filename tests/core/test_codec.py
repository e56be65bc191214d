import enum
import json
import tracemalloc
from collections import OrderedDict
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firm_core import codec
from firm_core.errors import UnstorableValue

LIMIT = 2**20
BERLIN = ZoneInfo("Europe/Berlin")

offsets = st.timedeltas(timedelta(hours=-23), timedelta(hours=23)).map(
    lambda offset: timezone(offset - timedelta(microseconds=offset.microseconds))
)
zones = st.none() | st.sampled_from([UTC, BERLIN, ZoneInfo("Australia/Lord_Howe")]) | offsets
texts = st.text() | st.sampled_from(["$t", "v", "dict", "datetime", '"$t"'])
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(10**40), 10**40),
    st.floats(allow_nan=False, allow_infinity=False),
    texts,
    st.binary(),
    st.datetimes(timezones=zones),
    st.dates(),
    st.times(timezones=zones),
    st.timedeltas(),
    st.decimals(allow_nan=False, allow_infinity=False),
    st.uuids(),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=15
)


class Level(enum.IntEnum):
    LOW = 1


class Markup(str):
    pass


def encode(value):
    return codec.encode(value, limit=LIMIT)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


@settings(max_examples=300)
@given(values)
def test_a_value_comes_back_with_the_same_types_zones_digits_and_order(value):
    assert repr(codec.decode(encode(value))) == repr(value)


@given(values)
def test_the_stored_text_is_json_in_ascii_with_no_nul(value):
    text = encode(value)
    assert text.isascii()
    assert "\0" not in text
    json.loads(text, parse_constant=pytest.fail)


@given(st.lists(scalars, max_size=3), st.dictionaries(texts, scalars, max_size=3))
def test_the_arguments_of_a_call_come_back_the_same(args, kwargs):
    text = codec.encode_call(tuple(args), kwargs, limit=LIMIT)
    assert text.isascii()
    assert repr(codec.decode(text)) == repr([args, kwargs])


@pytest.mark.parametrize(
    "value",
    [
        -0.0,
        1e22,
        2**64,
        -(10**3999),
        Decimal("1.10"),
        "\0\u2028\U0001f600",
        datetime(2026, 10, 25, 2, 30, tzinfo=BERLIN, fold=1),
        datetime.max,
        date.min,
        time(23, 59, 59, 999999, tzinfo=UTC),
        timedelta.max,
        UUID(int=0),
        {"$t": "datetime", "v": ["2026-01-01T00:00:00", None, 0]},
        {"$t": "dict", "v": [["$t", b"x"]]},
        nested(codec.MAX_DEPTH),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_at_the_edges_come_back_the_same(value):
    assert repr(codec.decode(encode(value))) == repr(value)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ((1, 2), "tuple would come back as a list"),
        ({1, 2}, "set would come back as a list"),
        ({1: "one"}, "key of type int"),
        ({None: 1}, "key of type NoneType"),
        (float("nan"), "not a finite number"),
        (float("-inf"), "not a finite number"),
        (Decimal("sNaN"), "not a finite number"),
        ("\ud800", "lone surrogate"),
        ([10**4000], "4,000 digits"),
        (Level.LOW, "needs an annotation"),
        (Markup("<b>"), "Markup is not JSON"),
        (OrderedDict(a=1), "OrderedDict is not JSON"),
        (bytearray(b"x"), "bytearray is not JSON"),
        (PurePosixPath("a"), "PurePosixPath is not JSON"),
        (len, "Pass an id or plain data"),
    ],
    ids=lambda value: value if type(value) is str and value.isascii() else "",
)
def test_a_value_that_would_come_back_changed_is_refused_with_the_reason(value, reason):
    with pytest.raises(UnstorableValue, match=reason):
        encode(value)


def test_a_refusal_gives_the_path_to_the_part():
    with pytest.raises(UnstorableValue, match=r"^value\['lines'\]\[1\]\['size'\] cannot be stored"):
        encode({"id": 1, "lines": [{}, {"size": (3, 4)}]})


@pytest.mark.parametrize("depth", [codec.MAX_DEPTH + 1, 20_000])
def test_deep_nesting_is_refused_in_a_short_message(depth):
    with pytest.raises(UnstorableValue, match="nested over 100 deep") as caught:
        encode(nested(depth))
    assert len(str(caught.value)) < 200


def test_a_value_that_contains_itself_is_refused():
    value = {"children": []}
    value["children"] += [value, value]
    with pytest.raises(UnstorableValue, match="contains itself"):
        encode(value)


@pytest.mark.timeout(30)
@pytest.mark.parametrize("double", [lambda v: [v, v], lambda v: {"a": v, "b": v}])
def test_a_small_value_that_spells_out_to_an_astronomical_one_is_refused(double):
    value = []
    for _ in range(80):
        value = double(value)
    with pytest.raises(UnstorableValue, match="size limit of 20,000 bytes"):
        codec.encode(value, limit=20_000)


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * 30 * LIMIT,
        lambda: b"x" * 30 * LIMIT,
        lambda: ["x" * (LIMIT // 2)] * 60,
        lambda: [10**3999] * 10_000,
        lambda: [Decimal("1" * 100_000)] * 300,
    ],
    ids=["text", "bytes", "shared text", "shared integer", "shared decimal"],
)
@pytest.mark.parametrize("as_call", [False, True], ids=["value", "call"])
def test_a_huge_value_is_refused_without_being_spelled_out(make, as_call):
    value = make()
    args = value if isinstance(value, list) else [value]
    tracemalloc.start()
    try:
        with pytest.raises(UnstorableValue, match="size limit"):
            codec.encode_call(args, {}, limit=LIMIT) if as_call else encode(value)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * LIMIT


@pytest.mark.parametrize("value", ["x" * 50, "é" * 50, b"x" * 50, [1.5, None, date.min]])
def test_the_limit_is_on_the_stored_text_and_is_exact(value):
    size = len(encode(value))
    assert codec.decode(codec.encode(value, limit=size)) == value
    with pytest.raises(UnstorableValue, match="size limit"):
        codec.encode(value, limit=size - 1)


def test_stored_text_cannot_name_a_type_outside_the_closed_list():
    with pytest.raises((LookupError, ValueError), match=r"fractions\.Fraction"):
        codec.decode('{"$t": "fractions.Fraction", "v": "1/2"}')
