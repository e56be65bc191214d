"""The dashboard's pages among a million jobs and a million events."""

from benchmarks.contenders import OUR_AUDIT
from benchmarks.databases import Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.dashboard import crowded

PAGES = {
    "overview": "Overview",
    "queues": "Queues",
    "jobs": "Jobs by state",
    "common": "Jobs by label, or a common name or queue",
    "rare": "Only the oldest jobs match a name, queue, group or batch; an empty outbox",
    "job": "One job",
    "failures": "Failures, and jobs by error",
    "workings": "Limits, processes, schedules, batches",
    "data": "Performance, cache, channels",
    "audit": "Audit search, and one event",
}


def rows(database: Database, sizes: Sizes) -> list[Row]:
    trial = Trial(crowded, OUR_AUDIT, database, (sizes.backlog, 2), repeats=False)
    return [
        Row(
            "dashboard",
            words,
            " ms",
            Target("under", 200),
            Figure(trial, f"{kind} slowest"),
            beside=(
                Figure(trial, f"{kind} median", "median"),
                Figure(trial, f"{kind} whole", "whole"),
            ),
        )
        for kind, words in PAGES.items()
    ]
