"""Gets a command its `Queue`: the application's own, or a bare one on the same database."""

from collections.abc import Callable

import click

from firm_core import settings
from firm_core.console import apps, logs
from firm_queue.settings import Settings
lazy from firm_queue.queue import Queue
lazy from firm_queue.runtime import Runtime


def open_queue(app: str | None, database_url: str | None) -> Queue:
    with apps.importing_for_good():
        from firm_queue.queue import Queue

    return apps.open_object(Queue, app, database_url)


def open_for_work(app: str, database_url: str | None) -> Queue:
    queue = open_queue(app, database_url)
    queue._app = app
    logs.configure()  # after the import, so that the application's own logging wins
    with apps.importing_for_good():
        _ = queue._database.connector.engine  # loads the driver
    return queue


def load_for_work(app: str, database_url: str | None = None) -> Runtime:
    queue = open_for_work(app, database_url)
    # Read again, since a framework has made the queue before the flags set their variables.
    return queue._runtime(settings.read(Settings, queue._given))


with_queue = apps.passing(open_queue)


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--error", metavar="CLASS", help="Only jobs whose last error is this one."),
        click.option("--batch", metavar="ID", help="Only the members of this batch."),
        click.option("--group", help="Only jobs of this group."),
        click.option("--label", help="Only jobs with this label."),
        click.option("--name", help="Only jobs with this name."),
        click.option("--queue", help="Only jobs in this queue."),
        click.option("--state", help="Only jobs in this state."),
    ):
        command = option(command)
    return command
