"""Commands that change jobs and queues."""

from typing import Any

import click

from firm_core.console import output
from firm_core.text import counted
from firm_queue.commands.app import with_filters, with_queue
from firm_queue.errors import JobNotFound
lazy from firm_queue.queue import Queue


def _command(verb: str, done: str, summary: str) -> click.Command:
    @click.command(verb, help=f"{summary}\n\nGive their ids, filters, or --all.")
    @click.argument("ids", nargs=-1)
    @click.option("--all", "everything", is_flag=True, help="Every job that it applies to.")
    @with_filters
    @output.json_option
    @with_queue
    def command(
        source: Queue, /, ids: tuple[str, ...], everything: bool, as_json: bool, **filters: Any
    ) -> None:
        if bool(ids) == (everything or any(value is not None for value in filters.values())):
            raise click.UsageError("Give either job ids, or filters or --all.")
        if ids:
            listed = list(dict.fromkeys(ids))
            missed = [job_id for job_id in listed if not getattr(source, verb)(job_id)]
            count = len(listed) - len(missed)
        else:
            missed, count = [], getattr(source, f"{verb}_all")(**filters)
        if as_json:
            output.as_json({done: count, "unchanged": missed})
        else:
            click.echo(f"{done.capitalize()} {counted(count, 'job')}.")
        if missed:
            raise click.ClickException("\n".join(_why_not(source, one, done) for one in missed))

    return command


def _why_not(source: Queue, job_id: str, done: str) -> str:
    try:
        return f"Job {job_id} is {source.get(job_id).state}, so it cannot be {done}."
    except JobNotFound as error:
        return str(error)


@click.command()
@click.argument("name", metavar="QUEUE")
@with_queue
def pause(source: Queue, name: str) -> None:
    """Stop workers from starting the jobs of QUEUE."""
    source.pause(name)
    click.echo(f"Paused {name}.")


@click.command()
@click.argument("name", metavar="QUEUE")
@with_queue
def resume(source: Queue, name: str) -> None:
    """Let workers start the jobs of QUEUE again."""
    source.resume(name)
    click.echo(f"Resumed {name}.")


COMMANDS = (
    _command("retry", "retried", "Run failed jobs again."),
    _command("discard", "discarded", "Give up on failed jobs."),
    _command("cancel", "cancelled", "Keep waiting jobs from running, and stop running ones."),
    pause,
    resume,
)
