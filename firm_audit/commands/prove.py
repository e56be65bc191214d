"""The commands that seal and verify."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

from firm_audit.commands.options import open_log, progress_bar, with_log
from firm_audit.settings import Settings
from firm_core.console import apps, flags, logs, output
from firm_core.signals import StopSignals
from firm_core.text import counted, printable
lazy from firm_audit.audit import AuditLog
lazy from firm_audit.model.verification import Verification
lazy from firm_core.standalone import Standalone


@click.command()
@output.json_option
@with_log
def seal(source: AuditLog, as_json: bool) -> None:
    """Chain the events that have committed, then exit."""
    with progress_bar("Sealing") as progress:
        count = source.seal(progress=progress)
    output.tally("sealed", count, "event", as_json)


@click.command()
@with_log
def checkpoint(source: AuditLog) -> None:
    """Seal, and print a line to keep outside the database."""
    with progress_bar("Sealing") as progress:
        source.seal(progress=progress)
    click.echo(source.checkpoint())


@click.command()
@click.option(
    "--checkpoint",
    "given",
    multiple=True,
    metavar="LINE|FILE",
    help="What `firm audit checkpoint` printed, or a file of such lines. Repeatable.",
)
@click.option("--after", type=int, default=0, metavar="POSITION", help="Check only later events.")
@output.json_option
@with_log
def verify(source: AuditLog, given: tuple[str, ...], after: int, as_json: bool) -> None:
    """Check that the log is as it was written. Exits with 1 if it is not."""
    if source._database.pending_migrations():  # or a mistyped SQLite path would pass, empty
        shown = source._database.connector.shown
        raise click.ClickException(f"{shown} has no audit log, or needs `firm migrate`.")
    with progress_bar("Verifying") as progress:
        result = source.verify(
            list(map(_checkpoints, given)) or None, after=after, progress=progress
        )
    if as_json:
        output.as_json(asdict(result))
    else:
        _describe(result)
    if not result.ok:
        raise click.exceptions.Exit(1)


def _checkpoints(given: str) -> str:
    if given.strip().startswith("firm-audit:") or not given.strip():
        return given
    try:
        return Path(given).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise click.ClickException(
            f"{given!r} is neither a checkpoint nor a UTF-8 file that can be read: {error}"
        ) from None


def _describe(result: Verification) -> None:
    click.echo("OK" if result.problem is None else f"FAILED: {printable(result.problem)}")
    output.fields(
        {
            "verified": counted(result.verified, "sealed event"),
            "erased": f"parts of {result.erased:,} of them" if result.erased else None,
            "pruned": f"through position {result.pruned}" if result.pruned else None,
            "unsealed": counted(result.unsealed, "event"),
            "checkpoint": result.checkpoint,
        }
    )
    if result.unproven:
        output.block("Not proven:", "\n".join(result.unproven))


@click.command()
@click.argument("app", envvar="FIRM_APP", required=False)
@apps.database_option
@flags.for_settings(Settings, only=("retention", "seal_interval", "prune_interval"))
@logs.options
def start(app: str | None, database_url: str | None) -> None:
    """Seal and prune for APP, such as shop:audit, until stopped."""
    signals = StopSignals()

    source = open_log(app, database_url)
    logs.configure()
    source._sealer.head()  # fails now on missing tables or a wrong key

    def seal(goes_on: Callable[[], bool]) -> int:
        source._sealer.seal(goes_on)
        return 0  # deleted

    rounds, settings = [seal, source._pruner.prune_if_due], source.settings
    role = Standalone("audit log", rounds, settings.seal_interval, source._events)
    if signals.deliver_to(lambda now: role.stop()):
        role.run(f"retention={settings.retention}, {'with' if settings.key else 'without'} a key")
    source.close()
