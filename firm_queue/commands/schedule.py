"""Commands for schedules."""

from typing import Any

import click

from firm_core.console import output
from firm_queue.commands.app import with_queue
from firm_queue.commands.work import job_options, with_arguments
lazy from firm_queue.model.schedule import Schedule
lazy from firm_queue.model.timing import Cron, Every
lazy from firm_queue.queue import Queue


def _fields(one: Schedule) -> dict[str, object]:
    return {**vars(one), "timing": str(one.timing)}


@click.command()
@output.json_option
@with_queue
def schedules(source: Queue, as_json: bool) -> None:
    """List the schedules, with their next runs."""
    rows = list(map(_fields, source.schedules()))
    if as_json:
        output.as_json(rows)
    else:
        output.table(rows, empty="There is no schedule.")


@click.group()
def schedule() -> None:
    """Add, pause, run or remove a schedule."""


@schedule.command("set")
@click.argument("name")
@click.argument("job_name", metavar="JOB")
@click.option("--cron", help="Such as '0 9 * * mon-fri'.")
@click.option("--timezone", help="For --cron.  [default: UTC]")
@click.option("--every", metavar="DURATION", help="Such as 15m.")
@click.option("--missed", type=click.Choice(["last", "skip", "all"]), default="last")
@job_options
@with_queue
def set_(
    source: Queue,
    /,
    name: str,
    cron: str | None,
    timezone: str,
    every: str,
    missed: Any,
    **job: Any,
) -> None:
    """Add the schedule NAME for the job JOB, or change it."""
    if (cron is None) == (every is None) or (every and timezone):
        raise click.UsageError("Give either --cron or --every, and --timezone only with --cron.")
    timing = (
        Every(every, missed=missed)
        if cron is None
        else Cron(cron, timezone or "UTC", missed=missed)
    )
    enqueuer, args, kwargs = with_arguments(source, **job)
    output.fields(_fields(source.schedule(name, timing, enqueuer.prepare(*args, **kwargs))))


@schedule.command()
@click.argument("name")
@with_queue
def pause(source: Queue, name: str) -> None:
    """Make no jobs for it until it is resumed."""
    click.echo(f"Paused {source.pause_schedule(name).name}.")


@schedule.command()
@click.argument("name")
@with_queue
def resume(source: Queue, name: str) -> None:
    """Go on from its next tick."""
    click.echo(f"It runs next at {output.cell(source.resume_schedule(name).next_run)}.")


@schedule.command()
@click.argument("name")
@with_queue
def run(source: Queue, name: str) -> None:
    """Enqueue its job now, and print the id."""
    click.echo(source.run_schedule(name).id)


@schedule.command()
@click.argument("name")
@with_queue
def remove(source: Queue, name: str) -> None:
    """Remove one that was added at run time."""
    if not source.unschedule(name):
        raise click.ClickException(f"No schedule has the name {name!r}.")
    click.echo(f"Removed {name}.")


COMMANDS = (schedules, schedule)
