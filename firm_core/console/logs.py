"""Logging for the commands that run roles."""

import logging
import os

import click

from firm_core.text import unknown

_VARIABLE = "FIRM_LOG_LEVEL"
_LEVELS = ("debug", "info", "warning", "error")


def _remember(context: click.Context, option: click.Parameter, level: str | None) -> None:
    if level:
        os.environ[_VARIABLE] = level  # for the child processes too


level_option = click.option(
    "--log-level",
    type=click.Choice(_LEVELS, case_sensitive=False),
    help="How much to log.  [default: info]",
    expose_value=False,
    callback=_remember,
)


def configure() -> None:
    """Log to standard error, unless the application has set logging up its own way."""
    level = os.environ.get(_VARIABLE, "").strip().lower()
    if level and level not in _LEVELS:
        raise unknown(_VARIABLE, level, _LEVELS)
    ours = logging.getLogger("firm")
    for name, logger in list(ours.manager.loggerDict.items()):
        if name.partition(".")[0] == "firm" and isinstance(logger, logging.Logger):
            logger.disabled = False  # dictConfig turns off every logger that it does not name
    if not ours.hasHandlers():
        logging.basicConfig(format="%(asctime)s %(levelname)s [%(process)d] %(name)s: %(message)s")
        level = level or "info"
    if level:
        ours.setLevel(level.upper())
