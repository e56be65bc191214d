"""`firm migrate`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

import click

from firm_core.console import apps

if TYPE_CHECKING:
    from firm_core.database import Database

_PACKAGES = {"queue": "Queue", "cache": "Cache", "channel": "Channel", "audit": "AuditLog"}


@click.command()
@apps.app_option
@apps.database_option
@click.option("--only", type=click.Choice(list(_PACKAGES)), help="Only this package's tables.")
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
        click.get_current_context().call_on_close(database.close)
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
    kinds: list[Any] = [
        getattr(importlib.import_module(f"firm_{package}"), name)
        for package, name in _PACKAGES.items()
    ]
    objects = apps.load(app, url, kinds) if app else []
    # A package that the module does not show may be used elsewhere, on the same environment.
    if not objects or apps.follows_environment(objects[0]):
        unseen = [kind for kind in kinds if not any(isinstance(one, kind) for one in objects)]
        objects += [kind(apps.checked_url(url)) for kind in unseen]
    databases = [database for one in objects for database in one._databases]
    chosen = [one for one in databases if only in (None, one.migrations.package[len("firm_") :])]
    if not chosen:
        raise click.ClickException(f"{app} has no {only}.")
    return chosen
