"""Logging for the commands that run roles."""

import json
import logging
import os
import textwrap
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click

from firm_core.text import unknown

_CHOICES = {
    "FIRM_LOG_LEVEL": ("debug", "info", "warning", "error"),
    "FIRM_LOG_FORMAT": ("text", "json"),
}


class JsonFormatter(logging.Formatter):
    """One object on one line for each record, with the fields of firm's events."""

    def format(self, record: logging.LogRecord) -> str:
        message, trace = record.getMessage(), record.exc_text or ""
        if hasattr(record, "firm_event"):
            message, _, trace = message.partition("\n")
        elif record.exc_info and not trace:
            trace = self.formatException(record.exc_info)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": message,
            "event": getattr(record, "firm_event", None),
            **getattr(record, "firm_fields", {}),
            "traceback": textwrap.dedent(trace) or None,
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})


def options[Command: Callable[..., Any]](command: Command) -> Command:
    for flag, variable, words in (
        ("--log-format", "FIRM_LOG_FORMAT", "How to log.  [default: text]"),
        ("--log-level", "FIRM_LOG_LEVEL", "How much to log.  [default: info]"),
    ):
        choice = click.Choice(_CHOICES[variable], case_sensitive=False)
        remember = partial(_remember, variable)
        flagged = click.option(flag, type=choice, help=words, expose_value=False, callback=remember)
        command = flagged(command)
    return command


def configure() -> None:
    """Log to standard error, unless the application has set logging up its own way."""
    level, form = map(_chosen, _CHOICES)
    ours = logging.getLogger("firm")
    for name, logger in list(ours.manager.loggerDict.items()):
        if name.partition(".")[0] == "firm" and isinstance(logger, logging.Logger):
            logger.disabled = False  # dictConfig turns off every logger that it does not name
    if not ours.hasHandlers():
        logging.basicConfig(format="%(asctime)s %(levelname)s [%(process)d] %(name)s: %(message)s")
        level = level or "info"
    if form == "json":  # it was asked for, so it holds for the application's own handlers too
        for handler in (*ours.handlers, *logging.getLogger().handlers):
            if isinstance(handler, logging.StreamHandler):
                handler.setFormatter(JsonFormatter())
    if level:
        ours.setLevel(level.upper())


def _remember(variable: str, context: click.Context, option: click.Parameter, value: str) -> None:
    if value:
        os.environ[variable] = value  # for the child processes too


def _chosen(variable: str) -> str:
    value = os.environ.get(variable, "").strip().lower()
    if value and value not in _CHOICES[variable]:
        raise unknown(variable, value, _CHOICES[variable])
    return value
