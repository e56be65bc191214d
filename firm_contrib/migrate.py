"""`firm migrate`."""

import click

from firm_contrib import packages
from firm_core.console import apps
lazy from firm_core.database import Database


@click.command()
@apps.app_option
@apps.database_option
@click.option("--only", type=click.Choice(list(packages.KINDS)), help="Only this package's tables.")
@click.option("--check", is_flag=True, help="Change nothing; exit with 1 if a migration is due.")
@click.option("--sql", is_flag=True, help="Print the SQL in place of running it. Does not connect.")
@click.option(
    "--after", metavar="REVISION", help="With --sql and --only: the revision that it has."
)
def migrate(
    app: str | None,
    database_url: str | None,
    only: str | None,
    check: bool,
    sql: bool,
    after: str | None,
) -> None:
    """Create or update the tables of every package."""
    if (check and sql) or (after and not (sql and only)):
        raise click.UsageError("--check goes alone, and --after goes with --sql and --only.")
    due = []
    for database in _databases(app, database_url, only):
        where = f"{database.migrations.package} in {database.connector.shown}"
        if sql:
            click.echo(database.migrations.sql(database.connector.dialect, after), nl=False)
        elif check and (pending := database.pending_migrations()):
            due.append(f"{where} needs {', '.join(pending)}.")
        elif not check and (applied := database.migrate()):
            click.echo(f"Applied {', '.join(applied)} to {where}.")
        else:
            click.echo(f"{where} is up to date.")
            if check:
                database.report_missing_triggers()
    if due:
        raise click.ClickException(f"{' '.join(due)} Run `firm migrate`.")


def _databases(app: str | None, url: str | None, only: str | None) -> list[Database]:
    databases = [database for one in packages.find(app, url) for database in one.source._databases]
    chosen = [one for one in databases if only in (None, one.migrations.package[len("firm_") :])]
    if not chosen:
        raise click.ClickException(f"{app} has no {only}.")
    return chosen
