"""`firm queue`. Until a command runs it imports nothing heavy, so that help is quick."""

import click

from firm_queue.commands import change, look, schedule, work


@click.group()
def queue() -> None:
    """Run workers, and look at and manage jobs."""


for command in (*work.COMMANDS, *look.COMMANDS, *change.COMMANDS, *schedule.COMMANDS):
    queue.add_command(command)
