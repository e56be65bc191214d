"""Bar charts, as numbers for a template to draw. They span 100 by 100."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from firm_core.text import counted, spoken
from firm_queue import Activity


class Bar(NamedTuple):
    x: float
    #: The top and the height of each series' part, from the bottom up.
    parts: list[tuple[float, float]]
    caption: str


class Chart(NamedTuple):
    title: str
    headline: str
    top: str
    #: For each series, its CSS class and its name.
    series: dict[str, str]
    bars: list[Bar]
    width: float
    is_empty: bool


def charts_of(steps: Sequence[Activity]) -> list[Chart]:
    runs, waited = sum(one.runs for one in steps), sum(one.waited for one in steps)
    finished = [[one.finished] for one in steps]
    failures = [[one.failed, one.retried] for one in steps]
    waits = [[one.waited / one.runs if one.runs else 0] for one in steps]
    mean = f"{spoken(waited / runs)} on average" if runs else "No runs"
    kinds = {"failed": "failed", "scheduled": "to be retried"}
    return [
        _chart(
            "Throughput", counted(_sum(finished), "job"), steps, finished, {"finished": "finished"}
        ),
        _chart("Failures", counted(_sum(failures), "run"), steps, failures, kinds),
        _chart("Waiting time", mean, steps, waits, {"ready": "from due to start"}, spoken),
    ]


def _sum(values: Sequence[Sequence[int]]) -> int:
    return sum(map(sum, values))


def _chart(
    title: str,
    headline: str,
    steps: Sequence[Activity],
    values: Sequence[Sequence[float]],
    series: dict[str, str],
    spell: Callable[[float], str] = "{:,.0f}".format,
) -> Chart:
    highest = max(map(sum, values))
    top, width, bars = _rounded_up(highest), 100 / len(steps), []
    for place, (step, some) in enumerate(zip(steps, values, strict=True)):
        parts, level = [], 100.0
        for value in some:
            height = max(100 * value / top, 1.5) if value else 0  # a rare failure must still show
            parts.append((round(level := level - height, 2), round(height, 2)))
        words = ", ".join(
            f"{spell(v)} {name}" for v, name in zip(some, series.values(), strict=True)
        )
        bars.append(Bar(round(place * width, 2), parts, f"{step.start:%H:%M} UTC: {words}"))
    return Chart(title, headline, spell(top), series, bars, round(0.75 * width, 2), not highest)


def _rounded_up(value: float) -> float:
    unit: float = 10 ** math.floor(math.log10(value or 1))
    return next(unit * factor for factor in (1, 2, 3, 4, 6, 8, 10) if unit * factor >= value)
