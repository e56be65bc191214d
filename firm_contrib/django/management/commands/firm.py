"""`manage.py firm`."""

import logging
import os
import signal
import sys
import threading
from argparse import REMAINDER, ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import click
from django.core.management.base import BaseCommand, CommandError

from firm_contrib.django.objects import APP
from firm_contrib.web import run_command
from firm_core.console.apps import KEEP_OPEN


class Command(BaseCommand):
    help = "The `firm` command, on this project's databases and jobs."
    requires_system_checks = ()
    #: The words of `firm` that this command stands for.
    leading: tuple[str, ...] = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)
        parser.prefix_chars = ""  # or it would refuse an option of ours that comes first

    def run_from_argv(self, argv: list[str]) -> None:
        djangos = ArgumentParser(add_help=False, allow_abbrev=False)
        for option in ("--settings", "--pythonpath"):  # which have had their effect
            djangos.add_argument(option)
        self._run(*djangos.parse_known_args(argv[2:])[1])

    def handle(self, *arguments: str, **options: Any) -> None:
        """For `call_command`, whose caller lives on."""
        try:
            with (
                _process_restored(),
                _logging_restored(),
                redirect_stdout(options.get("stdout") or sys.stdout),
                redirect_stderr(options.get("stderr") or sys.stderr),
            ):
                status = self._run(*arguments, standalone_mode=False, obj=KEEP_OPEN)
        except click.ClickException as error:
            raise CommandError(error.format_message(), returncode=error.exit_code) from None
        except click.Abort:
            raise CommandError("firm was interrupted, or a question was not answered.") from None
        except SystemExit as end:
            status = end.code
        if status:
            raise CommandError(f"firm ended with status {status}.", returncode=status)

    def _run(self, *arguments: str, **options: Any) -> Any:
        return run_command([*self.leading, *arguments], APP, "manage.py firm", **options)


@contextmanager
def _process_restored() -> Iterator[None]:
    """A flag sets a variable, and a worker catches the stop signals."""
    variables = _our_variables()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        for name in _our_variables().keys() - variables.keys():
            os.environ.pop(name, None)
        os.environ.update(variables)
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                if handler is not None and signal.getsignal(number) != handler:
                    signal.signal(number, handler)


@contextmanager
def _logging_restored() -> Iterator[None]:
    """A worker sets logging up, and on a stream that may be this call's alone."""
    root, ours = logging.getLogger(), logging.getLogger("firm")
    level = ours.level
    formatters = {handler: handler.formatter for handler in (*root.handlers, *ours.handlers)}
    try:
        yield
    finally:
        ours.setLevel(level)
        for handler in set(root.handlers).difference(formatters):
            root.removeHandler(handler)
        for handler, formatter in formatters.items():
            handler.setFormatter(formatter)


def _our_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("FIRM_")}
