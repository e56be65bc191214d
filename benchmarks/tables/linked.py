"""Long and linked work against plain jobs."""

from benchmarks.contenders import OURS
from benchmarks.databases import Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.linked import linked

HALF = Target("at least", 0.5)


def rows(database: Database, sizes: Sizes) -> list[Row]:
    many, few = sizes.bulk * 2 // 5, sizes.single

    def figure(shape: str | int, jobs: int, part: str = "drain", label: str = "") -> Figure:
        return Figure(Trial(linked, OURS, database, (shape, jobs)), part, label)

    def beside(words: str, shape: str, target: Target | None = None, plain: str = "plain") -> Row:
        ours, other = figure(shape, many), figure(plain, many, label="plain")
        return Row("linked-drain", f"Drain {many:,}: {words}", "/s", target, ours, other)

    def alone(name: str, words: str, shape: str | int, jobs: int) -> Row:
        return Row(f"linked-{name}", f"Drain {jobs:,}: {words}", "/s", None, figure(shape, jobs))

    enqueues = figure("batch", many, "enqueue"), figure("plain", many, "enqueue", "plain")
    return [
        beside("one batch", "batch", HALF),
        beside("one batch of `async def`", "abatch", HALF, "aplain"),
        beside("batches of 50", "small batches", HALF),
        beside("each with a result", "returning"),
        beside("`async def` with a timeout", "atimed", plain="aplain"),
        beside("half of them `after` another", "pairs"),
        Row("linked-enqueue", f"Enqueue a batch of {many:,}", "/s", None, *enqueues),
        alone("chain", "one chain", "chain", few // 10),
        alone("isolated", "`def` with a timeout, start-up included", "isolated", few * 5),
        alone("steps", "10 steps each", "stepped", few // 10),
        alone("transaction", "each in `transaction()`", "transactional", few),
        alone("transaction", "the same, async", "atransactional", few),
        alone("outbox", "signed requests", 0, few),
        alone("outbox", "signed requests in 50 groups", 50, few),
    ]
