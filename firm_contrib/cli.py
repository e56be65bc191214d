"""The `firm` command."""

from typing import Any

import click

from firm_audit.cli import audit
from firm_cache.cli import cache
from firm_channel.cli import channel
from firm_contrib.doctor import doctor
from firm_contrib.migrate import migrate
from firm_contrib.serve import dashboard, metrics
from firm_contrib.status import status
from firm_core.errors import FirmError
from firm_queue.cli import queue


class _Firm(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FirmError as error:  # ours say what to do next, and need no traceback
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Firm, commands=[migrate, status, doctor, dashboard, metrics, queue, cache, channel, audit]
)
@click.version_option(package_name="firm-solid")
def main() -> None:
    """A job queue, a cache, pub/sub and an audit log in your own database."""
