"""The rows of the report: which figures each one compares, and its target."""

from dataclasses import dataclass

from benchmarks.trials import Trial


@dataclass(frozen=True)
class Sizes:
    bulk: int = 50_000
    single: int = 2_000
    huey: int = 3_000
    firm_1: int = 500
    trickle: int = 25
    backlog: int = 1_000_000
    backlog_runs: int = 3
    idle_seconds: float = 5


QUICK = Sizes(
    bulk=10_000, single=500, huey=1_000, firm_1=200, trickle=10, backlog=100_000, idle_seconds=2
)


@dataclass(frozen=True)
class Figure:
    trial: Trial
    name: str
    label: str = ""


@dataclass(frozen=True)
class Target:
    """A bound on our figure over the other one, or on our figure itself in a row with no other."""

    words: str
    bound: float

    def is_met(self, value: float) -> bool:
        return {
            "at least": value >= self.bound,
            "at most": value <= self.bound,
            "under": value < self.bound,
        }[self.words]


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    unit: str
    target: Target | None
    ours: Figure
    other: Figure | None = None
    #: More figures of our own trial, shown in place of another's.
    beside: tuple[Figure, ...] = ()

    @property
    def trials(self) -> list[Trial]:
        return [figure.trial for figure in (self.ours, self.other) if figure]
