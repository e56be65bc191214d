"""Our queue on other inputs than the plainest. These rows have no target."""

from benchmarks.contenders import OURS
from benchmarks.databases import Database
from benchmarks.tables import Figure, Row, Sizes
from benchmarks.trials import Trial
from benchmarks.trials.shapes import shaped, transactional

SHAPES = {
    "nested": "a nested argument",
    "large": "10 kB arguments",
    "labels": "two labels",
    "queues": "100 queues and 7 priorities",
    "prefix": "the same, served as `q*`",
    "failing": "a tenth failing once",
    "by-name": "`by_name`, from a queue that does not define them",
}


def rows(database: Database, sizes: Sizes) -> list[Row]:
    found = []
    for shape, words in SHAPES.items():
        jobs = sizes.bulk // (20 if shape == "large" else 4)
        trial = Trial(shaped, OURS, database, (shape, jobs))
        found += [
            Row(f"shape-{shape}", f"{verb} {jobs:,}: {words}", "/s", None, Figure(trial, figure))
            for verb, figure in [("Bulk enqueue", "enqueue"), ("Drain", "drain")]
        ]
    joined = Figure(Trial(transactional, OURS, database, (sizes.single,)), "enqueue")
    work = f"Enqueue {sizes.single:,}, each in a caller's transaction"
    return [*found, Row("shape-conn", work, "/s", None, joined)]
