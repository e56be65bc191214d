"""`manage.py firm`."""

from argparse import REMAINDER, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from firm_contrib.django.objects import APP
from firm_contrib.web import run_command


class Command(BaseCommand):
    help = "The `firm` command, on this project's databases and jobs."
    requires_system_checks = ()
    #: The words of `firm` that this command stands for.
    leading: tuple[str, ...] = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        djangos = ArgumentParser(add_help=False, allow_abbrev=False)
        for option in ("--settings", "--pythonpath"):  # which have had their effect
            djangos.add_argument(option)
        self._run(*djangos.parse_known_args(argv[2:])[1])

    def handle(self, *arguments: str, **options: Any) -> None:
        """For `call_command`."""
        try:
            self._run(*arguments)
        except SystemExit as end:
            if end.code:
                raise CommandError(f"firm ended with status {end.code}.") from None

    def _run(self, *arguments: str) -> None:
        run_command([*self.leading, *arguments], APP, "manage.py firm")
