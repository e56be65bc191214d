from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from firm_core.quantities import to_moment
from firm_queue import Cron, Every, FirmError

MINUTE = timedelta(minutes=1)
#: A day on which the clocks change: by an hour, by half of one, at midnight, and by a whole day.
CHANGES = [
    *(("America/New_York", day) for day in ("2026-03-08", "2026-11-01")),
    *(("Australia/Lord_Howe", day) for day in ("2026-04-05", "2026-10-04")),
    *(("America/Havana", day) for day in ("2026-03-08", "2026-11-01")),
    ("Europe/Dublin", "2026-10-25"),
    ("Pacific/Apia", "2011-12-30"),
]
EXPRESSIONS = {
    "30 2 * * *": ({30}, {2}),
    "45 1 * * *": ({45}, {1}),
    "@daily": ({0}, {0}),
    "0,30 1-2 * * *": ({0, 30}, {1, 2}),
    "15 * * * *": ({15}, set(range(24))),
    "*/20 0-23 * * *": ({0, 20, 40}, set(range(24))),
}


def by_watching_the_clock(minutes, hours, zone, start, end):
    """Hourly ones go by what the clock shows, and others run as it first gets to their time."""
    now, highest = start, start.astimezone(zone).replace(tzinfo=None)
    while (now := now + MINUTE) <= end:
        shown = now.astimezone(zone).replace(tzinfo=None)
        passed = [highest + n * MINUTE for n in range(1, (shown - highest) // MINUTE + 1)]
        if any(
            t.minute in minutes and t.hour in hours
            for t in ([shown] if len(hours) == 24 else passed)
        ):
            yield now
        highest = max(highest, shown)


@pytest.mark.parametrize(("name", "day"), CHANGES)
def test_l9_ticks_are_right_through_a_change_of_the_clocks_from_any_start(name, day):
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=1)
    end = start + timedelta(days=3)
    for expression, (minutes, hours) in EXPRESSIONS.items():
        cron = Cron(expression, timezone=name)
        expected = list(by_watching_the_clock(minutes, hours, ZoneInfo(name), start, end))
        found = takewhile(lambda tick: tick <= end, cron.ticks(after=start))
        assert [tick.astimezone(UTC) for tick in found] == expected, expression
        for after in (start + 25 * n * MINUTE for n in range(110)):
            following = next(tick for tick in expected if tick > after)
            assert next(cron.ticks(after=after)).astimezone(UTC) == following, (expression, after)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("5-5 * * * *", ["Fri 01 00:05", "Fri 01 01:05"]),
        (" 0  9 * * 7-SUN\n", ["Sun 03 09:00", "Sun 10 09:00"]),
        ("0 9 * * 0-7", ["Fri 01 09:00", "Sat 02 09:00"]),
        ("0 9 2 jan-1 mon", ["Sat 02 09:00", "Mon 04 09:00"]),
        ("0 0 L * *", ["Sun 31 00:00", "Sun 28 00:00"]),
        ("0 0 29 2 *", ["Tue 29 00:00", "Sun 29 00:00"]),
    ],
)
def test_an_expression_means_what_it_says(expression, expected):
    ticks = Cron(expression).ticks(after=datetime(2027, 1, 1, tzinfo=UTC))
    assert [f"{tick:%a %d %H:%M}" for tick in islice(ticks, 2)] == expected


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: Cron("0 0 31 2 *"), "no date"),
        (lambda: Cron("0 0 1-7 * L5"), "two schedules"),
        (lambda: Cron("0 0 12 * * *"), "five fields"),
        (lambda: Cron("@reboot"), "five fields"),
        (lambda: Cron("@sometimes"), "cannot be read"),
        (lambda: Cron("61 * * * *"), "out of range"),
        (lambda: Cron("*/90 * * * *"), "starts over after 60"),
        (lambda: Cron("R * * * *"), "random"),
        (lambda: Cron("H(0-9) * * * *"), "hashed"),
        (lambda: Cron(None), "must be ASCII text"),
        (lambda: Cron("@daily", timezone="europe/berlin "), "'Europe/Berlin'"),
        (lambda: Cron("@daily", timezone="../etc"), "must name a time zone"),
        (lambda: Cron("@daily", tz="UTC"), "Unknown Cron option"),
        (lambda: Cron("@daily", missed="first"), "choice for missed"),
        (lambda: Cron("@daily").ticks(after=datetime(2027, 1, 1)), "with a time zone"),
        (lambda: Every(), "from 10 ms"),
        (lambda: Every(hour=1), "Did you mean 'hours'"),
        (lambda: Every(hours="1"), "takes numbers"),
    ],
)
def test_l10_what_cannot_be_meant_is_refused_where_it_is_defined(mistake, complaint):
    with pytest.raises(FirmError, match=complaint):
        mistake()


def test_every_counts_real_time_from_a_fixed_point():
    after = datetime(2026, 3, 7, 12, tzinfo=ZoneInfo("America/New_York"))
    assert next(Every(hours=24).ticks(after)) == datetime(2026, 3, 8, tzinfo=UTC)
    first, second = islice(Every("24h", start=after).ticks(after - timedelta(days=9)), 2)
    assert (first, second - first) == (after, timedelta(hours=24))


@pytest.mark.parametrize("timing", [Cron("* * * * *"), Every(minutes=1)])
def test_the_last_tick_of_a_long_outage_is_found_at_once(timing):
    first, last = (to_moment(datetime(year, 1, 1, tzinfo=UTC)) for year in (1990, 2027))
    assert [timing.latest(first, last + extra) for extra in (0, 59_000_000)] == [last, last]
    assert timing.latest(last, last + 1) == last
