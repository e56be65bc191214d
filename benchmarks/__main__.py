"""`python -m benchmarks`: choose rows, run their trials and print the tables."""

import signal
import sys
from dataclasses import replace

import click
from sqlalchemy.exc import OperationalError

from benchmarks import report, rounds
from benchmarks.databases import DATABASES, POSTGRESQL, Database, Server
from benchmarks.tables import (
    QUICK,
    Sizes,
    audit,
    cache,
    channel,
    dashboard,
    django,
    growth,
    limits,
    linked,
    shapes,
    speed,
)

#: Each table's module, the heading of its other column, and its usual databases.
TABLES = {
    "Queue": (speed, "Peer", DATABASES.values()),
    "Queue: growth and cost": (growth, "Against", [POSTGRESQL]),
    "Queue: other inputs": (shapes, "Against", [POSTGRESQL]),
    "Queue: limits and schedules": (limits, "Against", DATABASES.values()),
    "Queue: long and linked work": (linked, "Against", DATABASES.values()),
    "Cache": (cache, "Against", DATABASES.values()),
    "Channel": (channel, "Against", DATABASES.values()),
    "Audit": (audit, "Against", DATABASES.values()),
    "Django": (django, "Peer", DATABASES.values()),
    "Dashboard": (dashboard, "Beside the slowest answer", DATABASES.values()),
}
ROW_NAMES = list(
    dict.fromkeys(
        row.name for table, *_ in TABLES.values() for row in table.rows(POSTGRESQL, QUICK)
    )
)
COUNT = click.IntRange(min=1)


@click.command(epilog=f"Rows: {', '.join(ROW_NAMES)}.")
@click.option("--only", multiple=True, metavar="ROW", help="Rows whose name starts so. Repeatable.")
@click.option(
    "--db",
    multiple=True,
    type=click.Choice(list(DATABASES)),
    help="Repeatable. By default all three, but PostgreSQL alone for the queue's later tables.",
)
@click.option("--runs", type=COUNT, help="Runs of each trial. By default 5, or 1 with --quick.")
@click.option("--quick", is_flag=True, help="Small sizes, for tuning and not for publishing.")
@click.option("--jobs", type=COUNT, help="Jobs in the drain and bulk rows.")
@click.option("--backlog", type=COUNT, help="Jobs or entries in the backlog and crowded rows.")
def main(
    only: tuple[str, ...],
    db: tuple[str, ...],
    runs: int | None,
    quick: bool,
    jobs: int | None,
    backlog: int | None,
) -> None:
    """Measure firm beside its peers. Markdown goes to stdout, and each run to stderr.

    The servers are BENCH_POSTGRESQL_URL and BENCH_MYSQL_URL, or else the local ones. The peers are
    installed in .venv-peers, unless BENCH_PEERS_PYTHON names an interpreter that has them.

    The exit status is 1 if a run broke or gave a wrong result. A missed target is not an error.
    """
    for prefix in only:
        if not any(name.startswith(prefix) for name in ROW_NAMES):
            raise click.UsageError(f"No row is named {prefix!r}. Rows: {', '.join(ROW_NAMES)}.")
    runs = runs or (1 if quick else 5)
    sizes = QUICK if quick else Sizes()
    sizes = replace(
        sizes,
        bulk=jobs or sizes.bulk,
        backlog=backlog or sizes.backlog,
        backlog_runs=min(runs, sizes.backlog_runs),
    )
    chosen = [DATABASES[name] for name in db]
    tables = {
        (title, heading): [
            row
            for database in chosen or usual
            for row in table.rows(database, sizes)
            if row.name.startswith(only or "")
        ]
        for title, (table, heading, usual) in TABLES.items()
    }
    rows = [row for some in tables.values() for row in some]
    if not rows:
        raise click.UsageError("Those rows do not run on that database.")
    for database in {row.ours.trial.database for row in rows}:
        _check_reachable(database)

    trials = [trial for row in rows for trial in row.trials]
    results = rounds.medians(trials, runs)
    for headings, some in tables.items():
        if some:
            click.echo(report.table(*headings, some, results))
    click.echo(report.conditions(rows, runs, sizes.backlog_runs), nl=False)
    sys.exit(0 if all(trial in results for trial in trials) else 1)


def _check_reachable(database: Database) -> None:
    if isinstance(database, Server):
        try:
            database.version()
        except OperationalError as error:
            raise click.ClickException(
                f"Cannot reach {database.title} at {database.url}. Start it, set "
                f"{database.variable}, or choose other databases with --db.\n{error.orig}"
            ) from error


if __name__ == "__main__":
    # Unwind as on Ctrl-C, so that workers are stopped and databases dropped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
