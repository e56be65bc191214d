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
                    "--" + field.name.replace("_", "-"),
                    **alone,
                    metavar="[YES|NO]" if alone else "VALUE",
                    help=field.metadata["help"] + shown,
                    expose_value=False,
                    callback=partial(_set, kind.prefix + field.name.upper(), field),
                )(command)
        return command

    return decorate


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
