"""Commands that only read."""

import json
from dataclasses import asdict
from typing import Any

import click

from firm_core.console import output
from firm_core.text import spoken
from firm_queue.commands.app import with_filters, with_queue
lazy from firm_queue.model.job import Job
lazy from firm_queue.model.overview import QueueInfo
lazy from firm_queue.queue import Queue

NO_QUEUES = "No queue has a job that has not ended."


@click.command()
@output.json_option
@with_queue
def counts(source: Queue, as_json: bool) -> None:
    """Count the jobs in each state."""
    found = source.counts()
    if as_json:
        output.as_json(found)
    else:
        output.table([{"state": state, "jobs": count} for state, count in found.items()])


@click.command()
@output.json_option
@with_queue
def queues(source: Queue, as_json: bool) -> None:
    """List the queues that have jobs or are paused."""
    rows = [queue_row(one, as_json) for one in source.queues()]
    if as_json:
        output.as_json(rows)
    else:
        output.table(rows, empty=NO_QUEUES)


@click.command()
@output.json_option
@with_queue
def workers(source: Queue, as_json: bool) -> None:
    """List the workers, and when each was last heard from."""
    rows = [asdict(worker) for worker in source.workers()]
    for row in [] if as_json else rows:
        del row["job_names"]
    if as_json:
        output.as_json(rows)
    else:
        output.table(rows, empty="No worker is running. Start one with `firm queue start`.")


@click.command("list")
@with_filters
@click.option("--limit", default=50, show_default=True, help="The most jobs to list.")
@click.option("--before", metavar="ID", help="List the jobs that are older than this one.")
@output.json_option
@with_queue
def list_jobs(source: Queue, /, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first."""
    jobs = source.jobs(**filters)
    if as_json:
        output.as_json([_everything(job) for job in jobs])
    else:
        output.table([_summary(job) for job in jobs], empty="No job matches.")


@click.command()
@click.argument("job_id", metavar="ID")
@output.json_option
@with_queue
def show(source: Queue, job_id: str, as_json: bool) -> None:
    """Show a job, with each failed attempt and its traceback."""
    job = source.get(job_id)
    fields = _everything(job)
    if as_json:
        output.as_json(fields)
        return
    del fields["failures"]
    fields["progress"] = job.progress and str(job.progress)
    output.fields({**fields, "args": repr(list(job.args)), "kwargs": repr(job.kwargs)})
    for failure in job.failures:
        heading = f"Attempt {failure.attempt} failed at {output.cell(failure.failed_at)}"
        output.block(heading, failure.traceback)


@click.command()
@click.argument("job_id", metavar="ID")
@with_queue
def why(source: Queue, job_id: str) -> None:
    """Say why a job is not running."""
    click.echo(output.cell(source.why(job_id)))


@click.command()
@click.argument("job_id", metavar="ID")
@click.option("--timeout", help="The longest to wait, such as 30s.  [default: no limit]")
@with_queue
def result(source: Queue, job_id: str, timeout: Any) -> None:
    """Wait for a job to end, and print what it returned, as JSON."""
    try:
        click.echo(source._waits.for_text(job_id, timeout).run())
    except TimeoutError as error:
        raise click.ClickException(str(error)) from None


@click.command()
@click.option("--limit", default=50, show_default=True, help="The most batches to list.")
@click.option("--before", metavar="ID", help="List the batches that are older than this one.")
@output.json_option
@with_queue
def batches(source: Queue, /, as_json: bool, **page: Any) -> None:
    """List batches, newest first."""
    counts = ("total", "pending", "finished", "failed", "discarded", "cancelled")
    columns = ("id", "name", "state", *counts, "created_at")
    rows = [{name: getattr(one, name) for name in columns} for one in source.batches(**page)]
    if as_json:
        output.as_json(rows)
    else:
        output.table(rows, empty="There is no batch.")


def queue_row(one: QueueInfo, as_json: bool) -> dict[str, object]:
    latency = round(one.latency, 3) if as_json else spoken(one.latency) * bool(one.latency)
    standing = [*one.counts.items(), ("latency", latency), ("workers", one.workers)]
    return {"name": one.name, "paused": one.paused, **dict(standing)}


def _summary(job: Job) -> dict[str, object]:
    note = job.blocked_by or ""
    if job.failures and not note:
        note = f"{job.failures[-1].error}: {job.failures[-1].message}"
    columns = ("id", "name", "state", "queue", "priority", "attempts", "since")
    return {**{column: getattr(job, column) for column in columns}, "note": note}


def _everything(job: Job) -> dict[str, object]:
    fields = asdict(job)
    # As stored, so that a date or a Decimal keeps its tag and a script can tell it from text.
    fields["args"], fields["kwargs"] = json.loads(fields.pop("arguments"))
    return fields


COMMANDS = (counts, queues, workers, list_jobs, show, why, result, batches)
