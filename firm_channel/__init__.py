"""Pub/sub in your own database, which misses no message."""

from typing import TYPE_CHECKING

from firm_core.exports import export_lazily

if TYPE_CHECKING:
    from firm_channel.channel import Channel as Channel
    from firm_channel.errors import BadName as BadName
    from firm_channel.errors import MissedMessages as MissedMessages
    from firm_channel.errors import Unsubscribed as Unsubscribed
    from firm_channel.model.message import Message as Message
    from firm_channel.model.stats import Stats as Stats
    from firm_channel.sse import EventStream as EventStream
    from firm_channel.subscription import Subscription as Subscription
    from firm_core.errors import FirmError as FirmError
else:
    _HOMES = {
        "firm_core.errors": ["FirmError"],
        ".channel": ["Channel"],
        ".errors": ["BadName", "MissedMessages", "Unsubscribed"],
        ".model.message": ["Message"],
        ".model.stats": ["Stats"],
        ".sse": ["EventStream"],
        ".subscription": ["Subscription"],
    }
    export_lazily(globals(), _HOMES)
