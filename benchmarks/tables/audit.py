"""Our audit log against firm 1.0, and against itself."""

from benchmarks.contenders import FIRM_1_AUDIT, OUR_AUDIT
from benchmarks.databases import Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial, audit
from benchmarks.trials.growth import SMALL_BACKLOG


def rows(database: Database, sizes: Sizes) -> list[Row]:
    def ours(function: object, *arguments: object, repeats: bool = True) -> Trial:
        return Trial(function, OUR_AUDIT, database, arguments, repeats)

    def row(
        name: str, work: str, least: float | None, trial: Trial, figure: str, *other: str
    ) -> Row:
        target = Target("at least", least) if least else None
        against = Figure(trial, *other) if other else None
        return Row(f"audit-{name}", work, "/s", target, Figure(trial, figure), against)

    # Long enough for the sealer to run beside it.
    single = 4 * sizes.single
    peer = Trial(audit.record, FIRM_1_AUDIT, database, (sizes.single,))
    bulk, calls = ours(audit.bulk, sizes.bulk, 40), ours(audit.interfaces)
    large = ours(audit.bulk, sizes.bulk // 20, 10_000)
    crowded = ours(audit.crowded, sizes.backlog, sizes.backlog_runs, repeats=False)
    among, few = f"among {sizes.backlog:,}", f"among {SMALL_BACKLOG:,}"
    return [
        Row(
            "audit-record",
            "Record one by one",
            "/s",
            Target("at least", 2.5),
            Figure(ours(audit.record, single), "recorded"),
            Figure(peer, "recorded", FIRM_1_AUDIT.title),
        ),
        row("bulk", f"Record {sizes.bulk:,} at once", 30_000, bulk, "recorded"),
        row("bulk", "Seal them", None, bulk, "sealed"),
        row("bulk", "Verify them", 100_000, bulk, "verified"),
        row("bulk", "Erase 20 people from them", None, bulk, "erased"),
        row("bulk", "Prune them", None, bulk, "pruned"),
        row("bulk", f"Record {sizes.bulk // 20:,} of 10 kB at once", None, large, "recorded"),
        row("bulk", "Verify them", None, large, "verified"),
        row("calls", "`arecord`, one caller", 0.5, calls, "alone", "sync", "sync"),
        row("calls", "`arecord`, 50 callers", 1, calls, "together", "sync", "sync"),
        row("calls", "Commit a tracked update", None, calls, "update", "plain update", "untracked"),
        row("calls", "Tracked inserts, by 100", None, calls, "insert", "plain insert", "untracked"),
        *(
            row("crowded", f"A page by {name}, {among}", 0.67, crowded, name, f"small {name}", few)
            for name in ("actor", "action", "prefix", "time")
        ),
        row("crowded", f"`firm audit verify` of {sizes.backlog:,}", 100_000, crowded, "verify"),
        row("crowded", "`firm audit export` of them", None, crowded, "export"),
        row("crowded", "The same as CSV", None, crowded, "csv"),
        *(
            Row(
                "audit-crowded",
                f"Peak memory of that {name}",
                " MB",
                Target("under", 100),
                Figure(crowded, f"{name} memory"),
            )
            for name in ("verify", "export")
        ),
    ]
