"""The commands that remove data. Each is recorded, with the account that ran it as the actor."""

import getpass

import click

from firm_audit.commands.options import party, progress_bar, with_log
from firm_core.console import output
lazy from firm_audit.audit import AuditLog


def _account() -> str:
    try:
        return f"account:{getpass.getuser()}"
    except OSError:  # a container's user may have no name
        return "account"


_by_option = click.option(
    "--by",
    type=party,
    default=_account,
    metavar="TYPE:ID",
    help="The actor to record. By default, your account on this machine.",
)


@click.command()
@click.option("--older-than", metavar="DURATION", help="Such as 400d. By default the retention.")
@click.option("--force", is_flag=True, help="Also delete events that fail verification.")
@_by_option
@output.json_option
@with_log
def prune(
    source: AuditLog, older_than: float | None, force: bool, by: object, as_json: bool
) -> None:
    """Delete old events, then exit."""
    if older_than is None and source.settings.retention is None:
        raise click.UsageError("Events are kept for ever. Give --older-than, or set a retention.")
    with source.context(actor=by), progress_bar("Pruning") as progress:
        count = source.prune(older_than, force=force, progress=progress)
    output.tally("deleted", count, "event", as_json)


@click.command()
@click.argument("people", nargs=-1, required=True, type=party, metavar="TYPE:ID...")
@click.option("--reason", help="Such as a ticket's number. It is kept for good.")
@_by_option
@output.json_option
@with_log
def erase(
    source: AuditLog, people: tuple[object, ...], reason: str | None, by: object, as_json: bool
) -> None:
    """Remove a person, such as User:42, from the events whose actor or subject they are."""
    with source.context(actor=by), progress_bar("Erasing") as progress:
        count = source.erase(*people, reason=reason, progress=progress)
    output.tally("erased", count, "event", as_json)
