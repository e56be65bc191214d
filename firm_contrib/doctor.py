"""`firm doctor`."""

from typing import Any

import click

from firm_contrib import packages
from firm_core.console import apps, output
lazy from firm_contrib.checkup import Checkup


@click.command()
@apps.app_option
@apps.database_option
@output.json_option
def doctor(app: str | None, database_url: str | None, as_json: bool) -> None:
    """Check the settings, the databases and the workers. It changes nothing.

    The exit status is 1 if it finds a problem.
    """
    report = Checkup(packages.find(app, database_url)).report()
    (output.as_json if as_json else _print)(report)
    if report["problems"]:
        raise SystemExit(1)


def _print(report: Any) -> None:
    for database in report["databases"]:
        output.fields(database)
        click.echo()
    for package, settings in report["settings"].items():
        click.echo(f"Settings of the {package}")
        output.table(settings)
        click.echo()
    for problem in report["problems"]:
        click.echo(f"Problem: {output.cell(problem)}")
    if not report["problems"]:
        click.echo("No problem was found.")
