"""`firm channel`. Until a command runs it imports nothing heavy, so that help is quick."""

import itertools
import json
from dataclasses import asdict

import click

from firm_channel.settings import Settings
from firm_core.console import apps, flags, logs, output, values
from firm_core.signals import StopSignals
from firm_core.text import printable
lazy from firm_channel.channel import Channel
lazy from firm_channel.model.message import LARGEST_PAYLOAD, Message
lazy from firm_core import codec
lazy from firm_core.standalone import Standalone


@click.group()
def channel() -> None:
    """Send and watch messages, and trim old ones."""


def _open(app: str | None, database_url: str | None) -> Channel:
    with apps.importing_for_good():
        from firm_channel.channel import Channel

    # A bare channel does not know the application's retention, so it trims only when told to.
    return apps.open_object(Channel, app, database_url, trim=False)


_with_channel = apps.passing(_open)


@channel.command()
@click.argument("name")
@click.argument("payload")
@click.option("--text", is_flag=True, help="PAYLOAD is text, not JSON.")
@_with_channel
def send(source: Channel, name: str, payload: str, text: bool) -> None:
    """Broadcast PAYLOAD, which is JSON, on the channel NAME."""
    source.broadcast(name, payload if text else values.parse("PAYLOAD (or add --text)", payload))


@channel.command()
@click.argument("names", nargs=-1)
@click.option("--prefix", help="Also the channels that start so.")
@click.option("--after", type=int, metavar="POSITION", help="Replay from here first.")
@click.option("--count", type=click.IntRange(min=1), help="Exit after this many messages.")
@output.json_option
@_with_channel
def tail(
    source: Channel,
    names: tuple[str, ...],
    prefix: str | None,
    after: int | None,
    count: int | None,
    as_json: bool,
) -> None:
    """Print the messages of these channels, or of all, one a line, until stopped."""
    prefix = prefix if names else prefix or ""
    with source.subscribe(names, prefix=prefix, after=after) as messages:
        click.echo(f"Listening after position {after or messages.position}.", err=True)
        try:
            for message in itertools.islice(messages, count):
                click.echo(_as_json(message) if as_json else _as_text(message))
        except KeyboardInterrupt:
            return


def _as_text(message: Message) -> str:
    when = output.cell(message.created_at)
    return printable(f"{message.position}  {when}  {message.channel}  {message.payload!r}")


def _as_json(message: Message) -> str:
    payload = codec.lower(message.payload, limit=LARGEST_PAYLOAD)
    fields = {"position": message.position, "created_at": message.created_at.isoformat()}
    return json.dumps({**fields, "channel": message.channel, "payload": payload})


@channel.command()
@output.json_option
@_with_channel
def stats(source: Channel, as_json: bool) -> None:
    """Show how many messages are kept, and their positions."""
    found = asdict(source.stats())
    del found["subscriptions"]  # those of this command
    (output.as_json if as_json else output.fields)(found)


@channel.command()
@click.option("--older-than", metavar="DURATION", help="Such as 0 or 2h. By default the retention.")
@flags.for_settings(Settings, only=["retention"])
@output.json_option
@_with_channel
def trim(source: Channel, older_than: float | None, as_json: bool) -> None:
    """Delete old messages, then exit."""
    if older_than is None:
        flags.require_app_or(Settings, ["retention"])
    output.tally("deleted", source.trim(older_than), "message", as_json)


@channel.command()
@click.argument("app", envvar="FIRM_APP", required=False)
@apps.database_option
@flags.for_settings(Settings, only=("retention", "trim_interval"))
@logs.options
def start(app: str | None, database_url: str | None) -> None:
    """Trim for APP, such as shop:channel, until stopped."""
    flags.require_app_or(Settings, ["retention"])
    signals = StopSignals()

    source = _open(app, database_url)
    logs.configure()
    source._database.check()
    settings = source.settings
    role = Standalone("trimmer", [source._trimmer.trim], settings.trim_interval, source._events)
    if signals.deliver_to(lambda now: role.stop()):
        role.run(f"retention={settings.retention}")
    source.close()
