"""Runs the `firm` command in this process."""

import json
import os
from unittest import mock

from click.testing import CliRunner

from firm_contrib.cli import main


def firm(*arguments, status=0):
    __tracebackhide__ = True
    with mock.patch.dict(os.environ):  # flags set variables, for the sake of child processes
        result = CliRunner().invoke(main, arguments, prog_name="firm", catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def firm_json(*arguments, status=0):
    return json.loads(firm(*arguments, "--json", status=status).stdout)


def table(*arguments):
    """The words of each line that the command prints."""
    return [line.split() for line in firm(*arguments).stdout.splitlines()]
