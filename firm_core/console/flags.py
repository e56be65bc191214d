"""A flag for each setting."""

import dataclasses
import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import click

from firm_core.settings import Settings


def for_settings[F: Callable[..., Any]](
    kind: type[Settings], only: Collection[str] | None = None
) -> Callable[[F], F]:
    """Each flag sets the setting's variable, so it beats both the variable and the code."""

    def decorate(command: F) -> F:
        for field in reversed(dataclasses.fields(kind)):
            if field.repr and (only is None or field.name in only):
                default = field.default
                shown = f"  [default: {default}]" if isinstance(default, int | float) else ""
                # A switch alone means yes.
                alone: Any = (
                    {"is_flag": False, "flag_value": "true"} if type(default) is bool else {}
                )
                command = click.option(
                    _flag(field.name),
                    **alone,
                    metavar="[YES|NO]" if alone else "VALUE",
                    help=field.metadata["help"] + shown,
                    expose_value=False,
                    callback=partial(_set, kind.prefix + field.name.upper(), field),
                )(command)
        return command

    return decorate


def require_app_or(kind: type[Settings], names: Collection[str]) -> None:
    """For a command that deletes by these settings, whose defaults may not be the application's."""
    if not click.get_current_context().params["app"] and not any(
        os.environ.get(kind.prefix + name.upper()) for name in names
    ):
        choices = " or ".join(map(_flag, names))
        raise click.UsageError(f"Name your app, so that its settings apply, or give {choices}.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _set(
    variable: str,
    field: dataclasses.Field[Any],
    context: click.Context,
    option: click.Parameter,
    value: str | None,
) -> None:
    if value is not None:
        field.metadata["parse"](option.opts[0], value)  # so that an error names the flag
        os.environ[variable] = value
