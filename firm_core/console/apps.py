"""Finds the user's object from `package.module:attribute`, and the database that goes with it."""

import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import click

from firm_core.errors import ConfigurationError
from firm_core.modules import import_path

T = TypeVar("T")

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


def load(app: str, kind: type[T]) -> T:
    """Import from the working directory. The attribute may be left out if there is only one."""
    name, _, attribute = app.strip().partition(":")
    folder = Path.cwd()
    if name.endswith(".py"):
        folder, name = import_path(Path(name))
    name = name.removeprefix("./").replace("/", ".")
    if not all(name.split(".")):
        raise ConfigurationError(f"{app!r} must look like shop.jobs:queue, from this directory.")
    for entry in (os.getcwd(), str(folder)):
        if entry not in sys.path:
            sys.path.insert(0, entry)
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the application's own import failed, and its traceback says where
        raise ConfigurationError(
            f"Cannot import {name!r} from {folder}. Name it as package.module:attribute."
        ) from None
    found = {key: value for key, value in vars(module).items() if isinstance(value, kind)}
    if attribute in found:
        return found[attribute]
    if not attribute and len({id(value) for value in found.values()}) == 1:
        return found.popitem()[1]
    choices = " or ".join(f"{name}:{key}" for key in found)
    advice = f"Did you mean {choices}?" if found else f"{name} has none."
    raise ConfigurationError(f"{app!r} does not name a {kind.__name__}. {advice}")


def choose_database(url: str | None) -> None:
    """Call before `load`. Child processes inherit it, and it stays out of their command lines."""
    if url is not None:
        os.environ["FIRM_DATABASE_URL"] = url


def check_database_was_chosen(url: str | None, source: str) -> None:
    if url is not None and source != "FIRM_DATABASE_URL":
        raise ConfigurationError(
            "The application names its database in code, which wins. Leave out --database-url."
        )
