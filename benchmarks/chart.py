"""`python -m benchmarks.chart < docs/benchmarks.md > docs/benchmarks.svg`.

It draws the rows that set a rate against a peer's and have a target.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from html import escape
from typing import NamedTuple

PEERS = (
    "PgQueuer",
    "Huey",
    "firm 1.0",
    "redis-py",
    "diskcache",
    "django-tasks-db",
    "DatabaseCache",
)
TICKS = (0.5, 1, 2, 5, 10, 20, 50)
WIDTH, LEFT, TOP, LINE = 980, 600, 56, 17
MET, MISSED = "#2a6fb0", "#d9822b"


class Bar(NamedTuple):
    label: str
    ratio: float
    target: float
    is_met: bool


def bars(lines: Iterable[str]) -> Iterator[Bar]:
    for cells in (line.split(" | ") for line in lines if line.count(" | ") == 7):
        name, work, database, _, other, ratio, target, result = cells
        peer = next((peer for peer in PEERS if f"({peer}" in other), None)
        if peer and target.startswith("at least"):
            label = f"{name[2:]}: {work.replace('`', '')}"
            label = f"{label if len(label) < 58 else label[:56] + '…'} ({database}; {peer})"
            yield Bar(label, float(ratio[:-1]), float(target.split()[-1][:-1]), "met" in result)


def _x(ratio: float) -> int:
    low, high = TICKS[0], TICKS[-1]
    share = math.log(max(ratio, low) / low) / math.log(high / low)
    return round(LEFT + share * (WIDTH - LEFT - 30))


def draw(found: list[Bar]) -> Iterator[str]:
    bottom = TOP + LINE * len(found)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 10}"'
    yield ' font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="#fff"/>'
    yield (
        '<text x="10" y="20" font-size="14">Our rate over the peer\'s, on a log scale. '
        "A black mark is the target, and an orange bar misses it.</text>"
    )
    for tick in TICKS:
        yield f'<path d="M{_x(tick)} {TOP - 6}V{bottom}" stroke="#ddd"/>'
        yield f'<text x="{_x(tick)}" y="{TOP - 10}" text-anchor="middle">{tick:g}x</text>'
    for number, bar in enumerate(found):
        y, colour = TOP + LINE * number + LINE // 2, MET if bar.is_met else MISSED
        after = _x(max(bar.ratio, bar.target, 1)) + 5
        yield f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{escape(bar.label)}</text>'
        yield f'<path d="M{_x(1)} {y}H{_x(bar.ratio)}" stroke="{colour}" stroke-width="10"/>'
        yield f'<path d="M{_x(bar.target)} {y - 7}v14" stroke="#000" stroke-width="2"/>'
        yield f'<text x="{after}" y="{y + 4}">{bar.ratio:g}</text>'
    yield "</svg>"


if __name__ == "__main__":
    print(*draw(list(bars(sys.stdin))), sep="\n")
