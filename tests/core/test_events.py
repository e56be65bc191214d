import logging
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firm_core.errors import ConfigurationError, DatabaseError
from firm_core.events import Events, HookThread
from firm_core.roles import RoleLoop
from firm_core.text import printable, storable
from tests.harness.waiting import wait_until

FORGERY = "x\nERROR forged\rERROR forged\u2028ERROR forged\x1b[2K"


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")


@pytest.fixture
def errors():
    return []


@pytest.fixture
def events(errors):
    return Events("firm.test", {"happened": logging.WARNING}, errors.append)


def raiser(error):
    def hook(*args):
        raise error

    return hook


def entries(caplog):
    """The lines that a reader of the log would take for the start of an entry."""
    assert "\x1b" not in caplog.text
    return [line for line in caplog.text.splitlines() if not line.startswith("    ")]


def test_an_event_is_logged_and_handed_to_plain_and_async_hooks(events, caplog):
    seen = []

    async def later(event):
        seen.append(event.count)

    events.hooks_for("happened").extend([lambda event: seen.append(event.message), later])
    events.emit("happened", "100% done", count=3)
    assert seen == ["100% done", 3]
    (record,) = caplog.records
    assert (record.levelname, record.message, record.firm_event) == (
        "WARNING",
        "100% done",
        "happened",
    )


def test_text_in_an_event_cannot_forge_a_log_line(events, caplog):
    events.emit("happened", FORGERY, trace=FORGERY)
    assert len(entries(caplog)) == 1


def test_text_in_a_reported_error_cannot_forge_a_log_line(events, caplog):
    events.call(raiser(ValueError(FORGERY)))
    assert len(entries(caplog)) == 1
    assert "Traceback" in caplog.text
    assert caplog.records[0].exc_info[0] is ValueError


def test_a_huge_error_is_cut_down_in_the_log(events, caplog):
    events.call(raiser(ValueError("x" * 10**6)))
    assert 0 < len(caplog.text) < 20_000


def test_an_error_of_ours_is_logged_without_a_traceback(events, caplog):
    events.error("It broke", DatabaseError("do this"))
    assert caplog.messages == ["It broke: do this"]
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize(
    "error", [ValueError(), SystemExit(), Unprintable(), BaseException()], ids=type
)
def test_a_hook_that_raises_is_reported_and_later_hooks_still_run(events, errors, error):
    hooks, seen = HookThread(events), []
    hooks.call(raiser(error))
    hooks.call(seen.append, "next")
    hooks.finish(timeout=10)
    assert (errors, seen) == ([error], ["next"])


def test_an_on_error_that_raises_is_logged(caplog):
    Events("firm.test", {}, raiser(KeyError(FORGERY))).error("It broke", DatabaseError("badly"))
    assert [record.message.split(":")[0] for record in caplog.records] == [
        "It broke",
        "on_error raised",
    ]


@pytest.mark.parametrize("on_error", ["log", lambda: None])
def test_on_error_must_be_a_function_of_the_error(on_error):
    with pytest.raises(ConfigurationError, match=r"on_error must be a function of \(error\)"):
        Events("firm.test", {}, on_error)


def test_a_role_outlives_errors_and_reports_a_run_of_them_once(events, errors):
    failures = [OSError("first"), OSError("second")]

    def tick():
        if failures:
            raise failures.pop(0)

    RoleLoop("role", tick, events).run()
    assert failures == []
    assert [str(error) for error in errors] == ["first"]


def test_a_waiting_role_can_be_woken_and_stopped(events):
    ticks, ended = [], threading.Event()
    role = RoleLoop("role", lambda: ticks.append(1) or 3600, events, at_end=ended.set)
    role.start()
    wait_until(lambda: len(ticks) == 1)
    role.wake()
    wait_until(lambda: len(ticks) == 2)
    role.stop()
    assert ended.wait(10)


@given(st.text(st.characters()))
def test_any_text_can_be_made_printable(text):
    assert printable(text).isprintable()


@given(st.text(st.characters() | st.sampled_from("\0\ud800")), st.integers(1, 50))
def test_any_text_can_be_made_storable(text, times):
    made = storable(text * times, 100)
    assert b"\0" not in made.encode()
    assert len(made) <= 600  # an escape takes up to six characters
