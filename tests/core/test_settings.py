import logging
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

import pytest

from firm_core import settings
from firm_core.errors import ConfigurationError, UnknownOption
from firm_core.quantities import count, interval, seconds, size, switch


@dataclass(frozen=True)
class Example:
    prefix: ClassVar[str] = "FIRM_QUEUE_"

    threads: int = settings.setting(5, count, "")
    retention: float | None = settings.setting(60, settings.optional(seconds), "")


def test_a_variable_beats_code_which_beats_the_default(monkeypatch):
    assert settings.read(Example, {}).threads == 5
    assert settings.read(Example, {"threads": 6}).threads == 6
    monkeypatch.setenv("FIRM_QUEUE_THREADS", "7")
    assert settings.read(Example, {"threads": 6}) == Example(threads=7, retention=60)


def test_an_empty_variable_counts_as_unset(monkeypatch):
    monkeypatch.setenv("FIRM_QUEUE_THREADS", "")
    assert settings.read(Example, {"threads": 6}).threads == 6


def test_an_optional_setting_is_switched_off_from_code_or_a_variable(monkeypatch):
    assert settings.read(Example, {"retention": None}).retention is None
    monkeypatch.setenv("FIRM_QUEUE_RETENTION", "None")
    assert settings.read(Example, {"retention": 5}).retention is None


def test_a_bad_value_is_reported_under_the_name_that_it_was_given_by(monkeypatch):
    monkeypatch.setenv("FIRM_QUEUE_THREADS", "many")
    with pytest.raises(ConfigurationError, match=r"^FIRM_QUEUE_THREADS must be .* not 'many'"):
        settings.read(Example, {})


def test_a_mistake_in_code_shows_even_while_a_variable_hides_it(monkeypatch):
    monkeypatch.setenv("FIRM_QUEUE_THREADS", "7")
    with pytest.raises(ConfigurationError, match=r"^threads must be"):
        settings.read(Example, {"threads": 0})


@pytest.mark.parametrize(
    ("name", "advice"), [("thread", "Did you mean 'threads'?"), ("zzz", "retention, threads")]
)
def test_an_unknown_setting_is_an_error_with_the_nearest_name(name, advice):
    with pytest.raises(UnknownOption, match=advice):
        settings.read(Example, {name: 1})


def test_a_variable_that_nothing_reads_is_reported_without_its_value(caplog, monkeypatch):
    for name in ("FIRM_QUEUE_THREADS", "FIRM_DATABASE_URL", "FIRM_CACHE_MAX_AGE", "FIRMWARE"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("FIRM_DATABSE_URL", "hunter2")
    settings.report_strays(Example, logging.getLogger("firm"))
    assert caplog.messages == [
        "Unknown variable 'FIRM_DATABSE_URL'. Did you mean 'FIRM_DATABASE_URL'?"
    ]


@pytest.mark.parametrize(
    ("parse", "given", "expected"),
    [
        (seconds, 0, 0),
        (seconds, 1.5, 1.5),
        (seconds, timedelta(minutes=2), 120),
        (seconds, " 30 ", 30),
        (seconds, "250ms", 0.25),
        (seconds, "1.5h", 5400),
        (seconds, "2d", 172_800),
        (size, 1000, 1000),
        (size, "512MB", 512 * 2**20),
        (size, "1.5 GiB", 3 * 2**29),
        (count, "12", 12),
        (switch, "Off", False),
        (switch, True, True),
    ],
)
def test_a_quantity_is_read_from_a_number_or_from_text(parse, given, expected):
    assert parse("it", given) == expected


@pytest.mark.parametrize(
    ("parse", "given"),
    [
        *((seconds, bad) for bad in (-1, float("nan"), float("inf"), True, None, "soon", "5y")),
        (seconds, timedelta(seconds=-1)),
        (seconds, timedelta.max),
        (interval, 0),
        *((size, bad) for bad in (0, -1, "1TB", "big", float("inf"))),
        *((count, bad) for bad in (0, -1, 1.5, True, "1.0", "", None, "9" * 5000)),
        (switch, "maybe"),
    ],
    ids=lambda value: f"{getattr(value, '__name__', value)}"[:12],
)
def test_a_quantity_out_of_range_is_refused_by_name_in_a_short_message(parse, given):
    with pytest.raises(ConfigurationError, match=r"^it must be .*, not ") as caught:
        parse("it", given)
    assert len(str(caught.value)) < 200
