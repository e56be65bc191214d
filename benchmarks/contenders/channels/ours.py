from collections.abc import Callable

from firm_channel import Channel


def connect(url: str) -> Channel:
    channel = Channel(url)
    channel.migrate()
    return channel


def listen(channel: Channel, name: str, hear: Callable[[str], None]) -> None:
    channel.subscribe(name, callback=lambda message: hear(message.payload))
