"""`firm migrate`."""

import click

from firm_core.console import apps
from firm_queue.commands.app import open_queue


@click.command()
@apps.app_option
@apps.database_option
@click.option("--check", is_flag=True, help="Change nothing; exit with 1 if a migration is due.")
@click.option("--sql", is_flag=True, help="Print the SQL in place of running it. Does not connect.")
@click.option("--after", metavar="REVISION", help="With --sql: the revision that the database has.")
def migrate(
    app: str | None, database_url: str | None, check: bool, sql: bool, after: str | None
) -> None:
    """Create or update the tables."""
    if (check and sql) or (after and not sql):
        raise click.UsageError("--check goes alone, and --after goes with --sql.")
    database = open_queue(app, database_url)._database
    click.get_current_context().call_on_close(database.close)
    where = f"{database.migrations.package} in {database.connector.shown}"
    if sql:
        click.echo(database.migrations.sql(database.connector.dialect, after), nl=False)
    elif check and (pending := database.pending_migrations()):
        raise click.ClickException(f"{where} needs {', '.join(pending)}. Run `firm migrate`.")
    elif not check and (applied := database.migrate()):
        click.echo(f"Applied {', '.join(applied)} to {where}.")
    else:
        click.echo(f"{where} is up to date.")
