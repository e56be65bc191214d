"""What the commands share: the log to open, filters as flags, and the progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from firm_core.console import apps
from firm_core.console.apps import Command
from firm_core.errors import ConfigurationError
from firm_core.quantities import seconds
lazy from firm_audit.audit import AuditLog

_STEPS = 1000


def open_log(app: str | None, database_url: str | None) -> AuditLog:
    with apps.importing_for_good():
        from firm_audit.audit import AuditLog

    return apps.open_object(AuditLog, app, database_url, seal=False, prune=False)


with_log = apps.passing(open_log)


def party(text: str) -> str | tuple[str, str]:
    """`User:42`, or a role."""
    kind, colon, key = text.partition(":")
    if colon and not key:
        raise ValueError("the id after the colon is missing")
    return (kind, key) if colon else kind


def moment(text: str) -> datetime:
    """ISO 8601, in UTC unless it says otherwise, or a duration before now."""
    try:
        when = datetime.fromisoformat(text.strip())
    except ValueError:
        try:
            return datetime.now(UTC) - timedelta(seconds=seconds("it", _with_a_unit(text)))
        except ConfigurationError:
            raise ValueError("write 2030-01-31, 2030-01-31T09:00+01:00, or 2h for an age") from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def _with_a_unit(text: str) -> str:
    """A bare 2030 is more likely a year than an age in seconds."""
    return "" if text.strip().isdigit() else text


def filters(*, by_time: bool = True) -> Callable[[Command], Command]:
    options = [
        click.option("--actor", type=party, metavar="TYPE:ID", help="Or a role, such as cron."),
        click.option("--subject", type=party, metavar="TYPE:ID"),
        click.option("--action"),
        click.option("--prefix", help="The start of an action."),
        click.option("--correlation-id"),
    ]
    if by_time:
        times = "Such as 2030-01-31T09:00 (UTC), or 2h for that long ago."
        options.append(click.option("--since", type=moment, metavar="TIME", help=times))
        options.append(click.option("--until", type=moment, metavar="TIME"))

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """On a terminal, and only once the work has turned out to be long."""
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        bar: Any = None

        def show(done: int, total: int) -> None:
            nonlocal bar
            if bar is None and done < total:
                made: Any = click.progressbar(length=_STEPS, label=label, file=sys.stderr)
                bar = stack.enter_context(made)
            if bar is not None:
                bar.update(max(_STEPS * done // total - bar.pos, 0))

        yield show
        if bar is not None:
            bar.update(_STEPS - bar.pos)
