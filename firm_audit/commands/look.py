"""The commands that read events."""

import itertools
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, TextIO, cast

import click

from firm_audit.commands.options import filters, progress_bar, with_log
from firm_core.console import output
from firm_core.text import counted, printable
lazy from firm_audit.audit import AuditLog
lazy from firm_audit.model import formats
lazy from firm_audit.model.event import Row
lazy from firm_audit.model.query import Filters, Query, place_of
lazy from firm_audit.store.order import SEQUENCER

_POLL = 0.2


@click.command()
@filters()
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True)
@click.option("--before", metavar="CURSOR", help="Go on from an earlier page.")
@output.json_option
@with_log
def log(source: AuditLog, limit: int, before: str | None, as_json: bool, **wanted: Any) -> None:
    """List events, newest first."""
    query = Query.of(cast("Filters", wanted))
    rows = list(source._reader.newest(query, limit, place_of(before)))
    if as_json:
        output.as_json([json.loads(formats.as_json(row)) | {"cursor": row.cursor} for row in rows])
        return
    output.table(list(map(_cells, rows)), empty="No events.")
    if len(rows) == limit:
        click.echo(f"For older ones, add --before {rows[-1].cursor}", err=True)


def _cells(row: Row) -> dict[str, object]:
    event = row.opened()
    actor, subject = (
        f"{party} ({party.name})" if party and party.name else party
        for party in (event.actor, event.subject)
    )
    data = "(erased)" if event.erased and event.data is None else _readable(row.data)
    cells = {"time": event.created_at, "action": event.action, "actor": actor, "subject": subject}
    return {"position": event.position, **cells, "data": data}


def _readable(data: str | None) -> str | None:
    return data and json.dumps(json.loads(data), ensure_ascii=False)


@click.command()
@filters(by_time=False)
@click.option("--after", type=click.IntRange(0, 2**62), metavar="POSITION", help="Start from here.")
@click.option("--count", type=click.IntRange(min=1), help="Exit after this many events.")
@output.json_option
@with_log
def tail(
    source: AuditLog, after: int | None, count: int | None, as_json: bool, **wanted: Any
) -> None:
    """Print events as they commit, one a line, until stopped."""
    try:
        for row in itertools.islice(_follow(source, wanted, after), count):
            cells = (output.cell(one) or "-" for one in _cells(row).values())
            click.echo(formats.as_json(row) if as_json else "  ".join(cells))
    except KeyboardInterrupt:
        return


def _follow(source: AuditLog, wanted: Any, after: int | None) -> Iterator[Row]:
    """By position, so an event that commits late is not missed."""
    query, reader = Query.of(wanted), source._reader
    for number in itertools.count():
        horizon = SEQUENCER.advance(source._database, source.settings.timeout, lambda: True)
        after = horizon.head if after is None else after
        if number == 0:
            click.echo(f"Following after position {after}.", err=True)
        if after < horizon.trimmed:
            click.echo(f"The events up to position {horizon.trimmed} have been pruned.", err=True)
        yield from reader.in_full(reader.by_position(after, horizon.head, query))
        after = max(after, horizon.head)
        time.sleep(_POLL)


@click.command()
@filters()
@click.option("--output", "-o", "path", default="-", metavar="FILE", help="By default, stdout.")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv"]),
    help="By default jsonl, or csv if the file's name ends so.",
)
@with_log
def export(source: AuditLog, path: str, format: Any, **wanted: Any) -> None:
    """Write events as JSON Lines or CSV, oldest first."""
    if path == "-" and sys.stdout.isatty():
        source.export(cast("TextIO", _Terminal()), format=format, **wanted)
        return
    stdout: Any = click.open_file("-", "w", encoding="utf-8", errors="backslashreplace")
    try:
        with progress_bar("Exporting") as progress:
            file = stdout if path == "-" else path
            count = source.export(file, format=format, progress=progress, **wanted)
        stdout.flush()
    except BrokenPipeError:
        raise  # which click takes for the reader's wish
    except OSError as error:
        raise click.ClickException(f"Cannot write to {path}: {error.strerror}.") from None
    if path != "-":
        click.echo(f"Exported {counted(count, 'event')}.", err=True)


@click.command()
@output.json_option
@with_log
def stats(source: AuditLog, as_json: bool) -> None:
    """Show how many events there are, and how far they are sealed."""
    (output.as_json if as_json else output.fields)(asdict(source.stats()))


class _Terminal:
    """CSV has no escape for a control character, which a terminal would obey."""

    def write(self, line: str) -> None:
        click.echo(printable(line.rstrip("\r\n")))
