"""Finds the user's object from `package.module:attribute`, and the database that goes with it."""

import functools
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import LazyImportType, ModuleType
from typing import Any

import click

from firm_core.errors import ConfigurationError
from firm_core.names import import_path

Command = Callable[..., None]
#: The `obj` of a command whose caller goes on using the application's objects.
KEEP_OPEN = "keep open"

app_argument = click.argument("app", envvar="FIRM_APP")
app_option = click.option(
    "--app",
    envvar="FIRM_APP",
    metavar="MODULE:NAME",
    help="Use the database of this object of yours, such as shop.jobs:queue.",
)
database_option = click.option(
    "--database-url",
    metavar="URL",
    help="By default FIRM_DATABASE_URL, then DATABASE_URL, then sqlite:///firm.db.",
)


@contextmanager
def importing_for_good() -> Iterator[None]:
    """For a command's own imports, which stay until exit: the collector need never look at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def passing(open_source: Callable[..., Any], *extra: str) -> Callable[[Command], Command]:
    """Add `--app` and `--database-url`, and pass what they name as the command's first argument.

    `open_source` takes their values, then those of the `extra` options.
    """

    def decorate(command: Command) -> Command:
        @app_option
        @database_option
        @functools.wraps(command)
        def with_options(**params: Any) -> None:
            app, *others = map(params.pop, ("app", "database_url", *extra))
            source = open_source(app, *others)
            close_with_the_command(source, is_declared=app is not None)
            command(source, **params)

        return with_options

    return decorate


def close_with_the_command(source: Any, *, is_declared: bool) -> None:
    context = click.get_current_context()
    if not (is_declared and context.obj == KEEP_OPEN):
        context.call_on_close(source.close)


def open_object[T](kind: type[T], app: str | None, url: str | None, **bare: object) -> T:
    """The application's own object. Without `app`, a new one with the settings `bare`."""
    if app is None:
        make: Callable[..., T] = kind
        return make(checked_url(url), **bare)
    return load(app, url, [kind], single=True)[0]


def load[T](
    app: str, url: str | None, kinds: Sequence[type[T]], *, single: bool = False
) -> list[T]:
    """The object that `app` names, then those of the other `kinds` in its module.

    Without the attribute, all in the module.
    """
    choose_database(checked_url(url))
    name, _, attribute = app.strip().partition(":")
    module = import_module(name, app)
    for key in [key for key, value in vars(module).items() if type(value) is LazyImportType]:
        with suppress(ImportError):  # an optional dependency of its own
            getattr(module, key)
    found: dict[str, Any] = {
        key: value for key, value in vars(module).items() if isinstance(value, tuple(kinds))
    }
    objects = list({id(value): value for value in found.values()}.values())
    if attribute in found:
        named = found[attribute]
        objects = [named, *(one for one in objects if type(one) is not type(named))]
    elif attribute or not objects or (single and len(objects) > 1):
        name = module.__name__
        choices = " or ".join(f"{name}:{key}" for key in found)
        advice = f"Did you mean {choices}?" if found else f"{name} has none."
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise ConfigurationError(f"{app!r} does not name a {wanted}. {advice}")
    if url is not None and not follows_environment(objects[0]):
        raise ConfigurationError(
            "The application names its database in code, which wins. Leave out --database-url."
        )
    return objects


def follows_environment(found: Any) -> bool:
    sources = ("default", "DATABASE_URL", "FIRM_DATABASE_URL")
    return all(one.connector.source in sources for one in found._databases)


def checked_url(url: str | None) -> str | None:
    if url is not None and not url.strip():
        raise ConfigurationError("--database-url is empty. Give it a URL, or leave it out.")
    return url


def choose_database(url: str | None) -> None:
    """Child processes inherit it, and it stays out of their command lines."""
    if url is not None:
        os.environ["FIRM_DATABASE_URL"] = url


def more_folders() -> list[str]:
    return [folder for folder in os.environ.get("FIRM_APP_PATH", "").split(os.pathsep) if folder]


def import_module(name: str, app: str) -> ModuleType:
    """Import from the working directory, or a folder in `FIRM_APP_PATH`."""
    folder = Path.cwd()
    if name.endswith(".py"):
        folder, name = import_path(Path(name))
    name = name.removeprefix("./").replace("/", ".")
    if not all(name.split(".")):
        raise ConfigurationError(f"{app!r} must look like shop.jobs:queue, from this directory.")
    for entry in (os.getcwd(), *reversed(more_folders()), str(folder)):
        if entry not in sys.path:
            sys.path.insert(0, entry)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the application's own import failed, and its traceback says where
        raise ConfigurationError(
            f"Cannot import {name!r} from {folder}. Name it as package.module:attribute."
        ) from None
