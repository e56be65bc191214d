"""Jobs under limits against plain ones."""

from benchmarks.contenders import OURS
from benchmarks.databases import Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.limits import limited, ticking

A_FIFTH = Target("at least", 0.2)
DRAINS = {
    "in turn": ("`running=1`, 1,000 labels in turn", A_FIFTH),
    "at random": ("`running=1`, 1,000 labels at random", A_FIFTH),
    "in runs": ("`running=1`, 1,000 labels one after another", A_FIFTH),
    "five": ("`running=5`, 1,000 labels at random", A_FIFTH),
    "rate": ("`rate`, 1,000 labels at random", A_FIFTH),
    "group": ("1,000 groups at random", None),
    "unique": ("each unique", None),
}
ENQUEUES = {"waiting": "`waiting`, 1,000 labels", "unique": "each unique", "group": "1,000 groups"}


def rows(database: Database, sizes: Sizes) -> list[Row]:
    jobs, waiters, few = sizes.bulk * 2 // 5, sizes.backlog, sizes.single // 4

    def trial(*arguments: object) -> Trial:
        return Trial(limited, OURS, database, arguments)

    def beside_plain(name: str, work: str, target: Target | None, ours: Trial, figure: str) -> Row:
        plain = Figure(trial("plain", jobs), figure, "plain")
        return Row(f"limits-{name}", work, "/s", target, Figure(ours, figure), plain)

    def alone(name: str, work: str, ours: Trial, figure: str) -> Row:
        return Row(f"limits-{name}", work, "/s", None, Figure(ours, figure))

    crowded = Trial(limited, OURS, database, ("plain", jobs, waiters), repeats=False)
    past = f"Drain {jobs:,} plain jobs beside {waiters:,} waiters"
    ticks = Trial(ticking, OURS, database, (few,))
    return [
        *(
            beside_plain("drain", f"Drain {jobs:,}: {words}", target, trial(shape, jobs), "drain")
            for shape, (words, target) in DRAINS.items()
        ),
        alone("drain", f"Drain {few:,}: `running=1`, one label", trial("one label", few), "drain"),
        beside_plain("crowd", past, Target("at least", 0.67), crowded, "drain"),
        alone("crowd", "Block those waiters", crowded, "block"),
        *(
            beside_plain("enqueue", f"Bulk enqueue: {words}", None, trial(shape, jobs), "enqueue")
            for shape, words in ENQUEUES.items()
        ),
        alone("schedules", f"Run one tick of {few:,} schedules", ticks, "tick"),
    ]
