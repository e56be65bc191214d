"""`firm status`."""

from dataclasses import asdict
from typing import Any

import click

from firm_contrib.packages import Found, with_those_in_use
from firm_core.console import output
from firm_core.text import counted, spoken, spoken_size
from firm_queue.commands.look import queue_row
lazy from firm_queue import Queue


@click.command()
@output.json_option
@click.option("--check", is_flag=True, help="Exit with 1 if there is a warning.")
@with_those_in_use
def status(found: list[Found], as_json: bool, check: bool) -> None:
    """Show what each package is doing, and what needs attention."""
    report: dict[str, Any] = {"warnings": []}
    for package, source, _ in found:
        facts = _of_queue(source, as_json) if package == "queue" else asdict(source.stats())
        report["warnings"] += facts.pop("warnings", [])
        report.setdefault(package, []).append(facts)
        if not as_json:
            click.echo(f"{package.capitalize()}: {output.cell(_SENTENCES[package](**facts))}")
            if facts.get("queues"):
                output.table(facts["queues"])
                click.echo()
    if as_json:
        output.as_json(report)
    for warning in [] if as_json else report["warnings"]:
        click.echo(f"Warning: {output.cell(warning)}")
    if check and report["warnings"]:
        raise SystemExit(1)


def _of_queue(queue: Queue, as_json: bool) -> dict[str, Any]:
    queues, workers = queue.queues(), queue.workers()
    warnings = [
        f"No live worker serves the queue {one.name!r}, whose oldest job has been due for "
        f"{spoken(one.latency)}. Start one with `firm queue start`."
        for one in queues
        if one.is_unserved
    ]
    warnings += [
        f"In the queue {one.name!r}, no worker has known the name of "
        f"{counted(one.unknown, 'job')}. See `firm queue list --state blocked`."
        for one in queues
        if one.unknown
    ]
    warnings += [
        f"Worker {one.id} (pid {one.pid} on {one.hostname}) has stopped sending heartbeats."
        for one in workers
        if one.stale
    ]
    return {
        "counts": queue.counts(),
        "workers": sum(not one.stale for one in workers),
        "queues": [queue_row(one, as_json) for one in queues],
        "warnings": warnings,
    }


def _queue(counts: dict[str, int], workers: int, **rest: object) -> str:
    jobs = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    return f"{jobs or 'no jobs'}; {counted(workers, 'live worker')}"


def _cache(namespace: str, entries: int, size: int, is_estimate: bool, **rest: object) -> str:
    amount = f"{counted(entries, 'entry', 'entries')}, {spoken_size(size)}"
    return f"{'about ' * is_estimate}{amount} in {namespace}"


def _channel(messages: int, position: int, **rest: object) -> str:
    return f"{counted(messages, 'message')} kept, up to position {position:,}"


def _audit(events: int, unsealed: int, **rest: object) -> str:
    return f"{counted(events, 'event')}, {unsealed:,} not sealed yet"


_SENTENCES: dict[str, Any] = {
    "queue": _queue,
    "cache": _cache,
    "channel": _channel,
    "audit": _audit,
}
