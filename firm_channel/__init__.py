"""Pub/sub in your own database, which misses no message."""

lazy from firm_channel.channel import Channel as Channel
lazy from firm_channel.errors import BadName as BadName
lazy from firm_channel.errors import MissedMessages as MissedMessages
lazy from firm_channel.errors import Unsubscribed as Unsubscribed
lazy from firm_channel.model.message import Glimpse as Glimpse
lazy from firm_channel.model.message import Message as Message
lazy from firm_channel.model.stats import Stats as Stats
lazy from firm_channel.sse import EventStream as EventStream
lazy from firm_channel.subscription import Subscription as Subscription
lazy from firm_core.errors import FirmError as FirmError
