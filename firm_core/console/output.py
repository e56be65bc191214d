"""Tables for people and JSON for scripts. Stored text cannot move the cursor or start a line."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

import click

from firm_core.text import counted, printable

_WIDEST_CELL = 70

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def as_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=datetime.isoformat))


def tally(verb: str, count: int, noun: str, for_scripts: bool, plural: str = "") -> None:
    """The sentence `Deleted 3 events.`, or `{"deleted": 3}`."""
    if for_scripts:
        as_json({verb: count})
    else:
        click.echo(f"{verb.capitalize()} {counted(count, noun, plural)}.")


def table(rows: Sequence[Mapping[str, object]], *, empty: str = "") -> None:
    if not rows:
        click.echo(empty)
        return
    lines = [[name.upper() for name in rows[0]]]
    lines += [[_shortened(cell(value)) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligners = [str.rjust if type(value) is int else str.ljust for value in rows[0].values()]
    for line in lines:
        cells = zip(aligners, line, widths, strict=True)
        click.echo("  ".join(align(text, width) for align, text, width in cells).rstrip())


def fields(values: Mapping[str, object]) -> None:
    width = max(map(len, values))
    for name, value in values.items():
        if text := cell(value):
            click.echo(f"{name:{width}}  {text}")


def block(heading: str, text: str) -> None:
    click.echo("\n    ".join([f"\n{heading}", *map(printable, text.splitlines())]))


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}Z"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return ", ".join(map(cell, value))
    return "" if value is None else printable(str(value))


def _shortened(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."
