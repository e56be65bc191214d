"""Commands that run jobs, or add one."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from firm_core.console import apps, flags, logs, output, values
from firm_core.signals import StopSignals
from firm_core.text import counted, unknown
from firm_queue.commands.app import load_for_work, open_for_work, with_queue
from firm_queue.running.child import Child
from firm_queue.settings import Settings
lazy from firm_queue.commands.reloader import Reloader
lazy from firm_queue.enqueuer import Enqueuer
lazy from firm_queue.queue import Queue
lazy from firm_queue.roles.supervisor import Supervisor


@click.command()
@apps.app_argument
@apps.database_option
@click.option("--reload", is_flag=True, help="For development: restart when a .py file changes.")
@flags.for_settings(Settings)
@logs.options
def start(app: str, database_url: str | None, reload: bool) -> None:
    """Run workers for APP, such as shop.jobs:queue, until stopped.

    SIGTERM or Ctrl-C lets running jobs end within the shutdown grace. A second one, or SIGQUIT,
    puts them back at once.
    """
    signals = StopSignals()
    apps.choose_database(database_url)
    if reload:
        Reloader(app, apps.checked_url(database_url)).run(signals)
        return
    first = Child(app)  # now, so that it loads SQLAlchemy while this process does
    click.get_current_context().call_on_close(first.dismiss)

    runtime = load_for_work(app, database_url)
    runtime.database.check()
    supervisor = Supervisor(runtime, app, first)
    if signals.deliver_to(lambda now: supervisor.stop(now=now)):
        supervisor.run()
    runtime.database.close()


@click.command()
@apps.app_argument
@apps.database_option
@flags.for_settings(Settings, only=("queues", "threads", "concurrency", "shutdown_grace"))
@logs.options
def drain(app: str, database_url: str | None) -> None:
    """Run the jobs of APP that are ready, in this process, then exit."""
    signals = StopSignals()
    queue = open_for_work(app, database_url)
    running = queue.running()
    if signals.deliver_to(lambda now: running.ask_to_stop(0 if now else None)):
        click.echo(f"Ran {counted(running.drain(), 'job')}.")
    queue.close()


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(
        [
            click.option("--args", default="[]", help="Positional arguments, as a JSON list."),
            click.option("--kwargs", default="{}", help="Keyword arguments, as a JSON object."),
            click.option("--queue", help="The queue to put it in."),
            click.option("--priority", type=int, help="Lower runs first."),
            click.option("--delay", help="Seconds to wait, or a duration such as 5m."),
            click.option("--label", "labels", multiple=True, help="May be given several times."),
            click.option("--group", help="Its jobs run one at a time, in order."),
            click.option("--unique", metavar="KEY", help="Add none while one with this key waits."),
        ]
    ):
        command = option(command)
    return command


@click.command()
@click.argument("job_name", metavar="NAME")
@job_options
@click.option("--after", metavar="ID", multiple=True, help="Run it when this job has finished.")
@output.json_option
@with_queue
def enqueue(source: Queue, /, as_json: bool, **given: Any) -> None:
    """Add the job called NAME, and print its id.

    Arguments are written as `show --json` prints them.
    """
    enqueuer, args, kwargs = with_arguments(source, **given)
    job = enqueuer.enqueue(*args, **kwargs)
    if as_json:
        output.as_json({"id": job.id, "state": job.state})
    else:
        click.echo(job.id)


def with_arguments(
    source: Queue, job_name: str, args: str, kwargs: str, **options: Any
) -> tuple[Enqueuer[...], Sequence[Any], dict[str, Any]]:
    positional, keywords = _parse("--args", args, list), _parse("--kwargs", kwargs, dict)
    if definition := source._definitions.get(job_name):
        try:  # JSON cannot spell an enum or a dataclass, so rebuild them as a worker would
            positional, keywords = definition.arguments.decode(f"[{args},{kwargs}]")
        except (ValueError, TypeError) as error:
            raise click.UsageError(f"The arguments do not fit {job_name}: {error}") from None
    elif source._definitions:
        click.echo(f"Warning: {unknown('job', job_name, source._definitions)}", err=True)
    return source.by_name(job_name).using(**options), positional, keywords


def _parse(flag: str, text: str, kind: type) -> Any:
    value = values.parse(flag, text)
    if not isinstance(value, kind):
        example = "[1, 2]" if kind is list else '{"name": 1}'
        raise click.BadParameter(f"it must look like {example}", param_hint=flag)
    return value


COMMANDS = (start, drain, enqueue)
