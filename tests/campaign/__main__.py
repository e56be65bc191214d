import shutil
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.campaign.campaign import Plan, run

KINDS = ("sqlite", "postgresql", "mariadb", "mysql")


@click.command()
@click.option("--db", multiple=True, type=click.Choice(KINDS), help="Repeatable. By default, all.")
@click.option("--jobs", default=100_000, show_default=True)
@click.option("--faults", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True, help="It fixes the faults and the work.")
@click.option("--hosts", is_flag=True, help="Put each worker in a network namespace. Needs root.")
@click.option("--broken", is_flag=True, help="Run a build with faults, which must not pass.")
def main(db, **options):
    """Run all four packages under faults, on throwaway servers, and check every guarantee."""
    if options["hosts"] and "sqlite" in (db or KINDS):
        raise click.UsageError("--hosts needs a server. Name one with --db.")
    has_passed = True
    for kind in db or KINDS:
        began, directory = time.monotonic(), Path(tempfile.mkdtemp(prefix="firm-campaign-"))
        report = run(Plan(kind, **options), directory)
        verdict = "FAILED" if report.breaches else "passed"
        click.echo(f"{kind}: {verdict} in {time.monotonic() - began:.0f} s")
        for counts in (report.figures, report.faults):
            click.echo(
                "  " + ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items())
            )
        for guarantee, cases in report.breaches.items():
            click.echo(f"  Not true that {guarantee.replace('_', ' ')}, in {len(cases):,} cases:")
            click.echo("".join(f"    {case}\n" for case in cases[:5]), nl=False)
        if report.breaches:
            has_passed = False
            click.echo(f"  The history and the logs are in {directory}")
        else:
            shutil.rmtree(directory)
    sys.exit(0 if has_passed else 1)


main()
