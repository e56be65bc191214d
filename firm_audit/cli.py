"""`firm audit`."""

import click

from firm_audit.commands import look, prove, remove

_COMMANDS = [
    *(look.log, look.tail, look.export, look.stats),
    *(prove.seal, prove.checkpoint, prove.verify, prove.start),
    *(remove.prune, remove.erase),
]


@click.group(commands=_COMMANDS)
def audit() -> None:
    """Search, export, verify and prune the audit log."""
