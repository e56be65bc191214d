"""The one object that an application holds."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import TypedDict, Unpack

from firm_channel.callbacks import Callback, Callbacks
from firm_channel.inbox import Inbox
from firm_channel.migrations import MIGRATIONS
from firm_channel.model.message import Glimpse, Message, Outgoing, checked_position
from firm_channel.model.names import Interest, escaped
from firm_channel.model.stats import Stats
from firm_channel.post import Post
from firm_channel.roles.trimmer import Trimmer
from firm_channel.settings import Settings
from firm_channel.store import broadcast, read, trim
from firm_channel.store.order import SEQUENCER
from firm_channel.subscription import Subscribing, Subscription, leave
from firm_core import keys
from firm_core import settings as settings_reader
from firm_core.batches import batches
from firm_core.borrowed import Conn
from firm_core.connector import Target
from firm_core.database import Database
from firm_core.errors import ConfigurationError, FirmError
from firm_core.events import Events, check_callback
from firm_core.frameworks import INSTANCES
from firm_core.offloading import Offloader, twin
from firm_core.owned import Mode
from firm_core.quantities import Duration, from_moment, page_size, seconds
from firm_core.sequencer import Horizon
from firm_core.spool import Spool
from firm_core.text import refuse_unknown
from firm_core.upkeep import Upkeep
from firm_core.urls import Location

Names = str | list[str] | tuple[str, ...] | set[str] | frozenset[str]
Messages = Iterable[tuple[str, object]]

_STALL_TIMEOUT = 10
_MESSAGES_BETWEEN_TRIMS = 50_000


class Options(TypedDict, total=False):
    prefix: str | None
    after: int | None
    callback: Callback | None


class Channel:
    """Pub/sub in your own database. Thread-safe, safe across a fork, and unconnected until used.

    `database` is a URL or an `Engine`. Without one it is `FIRM_DATABASE_URL`, then `DATABASE_URL`,
    then `sqlite:///firm.db`. `on_error` hears of errors that have no caller to be raised to.
    """

    def __init__(
        self,
        database: Target = None,
        *,
        on_error: Callable[[BaseException], object] | None = None,
        **settings: object,
    ) -> None:
        self.settings = chosen = settings_reader.read(
            Settings, settings, beside=("database", "on_error")
        )
        self._events = events = Events("firm.channel", {}, on_error)
        self._database = Database(
            database,
            MIGRATIONS,
            events,
            pool_size=chosen.pool_size,
            timeout=chosen.timeout,
            stall_timeout=_STALL_TIMEOUT,
            notify=chosen.notify,
        )
        self._callbacks = Callbacks(chosen.threads, events)
        self._post = Post(self._database, chosen, events.aside(self._callbacks.offload.submit))
        self._trimmer = Trimmer(self._database, chosen)
        self._upkeep = Upkeep(
            "trimmer", self._trimmer.trim, events, chosen.timeout, delay=chosen.trim_interval
        )
        settings_reader.report_strays(Settings, events.log)
        INSTANCES.add(self)

    @property
    def _offload(self) -> Offloader:
        return self._database.offload

    @property
    def _databases(self) -> list[Database]:
        return [self._database]

    def _move_to(self, target: Target | Location) -> None:
        self.close()
        self._database.move_to(target)

    def __repr__(self) -> str:
        return f"<Channel on {self._database.connector.shown}>"

    # Publishing. With `conn`, a message exists only if that transaction commits.

    def broadcast(self, name: str, payload: object, *, conn: Conn = None) -> None:
        """Send `payload` to every subscriber of `name`, in any process."""
        conn = self._database.joined(conn)
        work = partial(broadcast.one, message=Outgoing.of(name, payload), token=_token(conn))
        self._database.write(work, conn=conn, mode=Mode.AUTOCOMMIT, wake=True)
        self._sent(1)

    async def abroadcast(self, name: str, payload: object, *, conn: Conn = None) -> None:
        """`broadcast`, without blocking the event loop."""
        conn = await self._database.ajoined(conn)
        work = partial(broadcast.one, message=Outgoing.of(name, payload), token=_token(conn))
        await self._database.awrite(work, conn=conn, mode=Mode.AUTOCOMMIT, wake=True)
        self._sent(1)

    def broadcast_many(self, messages: Messages, *, conn: Conn = None) -> int:
        """Send all of these `(name, payload)` pairs in their order, or none. Returns how many."""
        conn = self._database.joined(conn)
        spool, token = _spooled(messages), _token(conn)
        self._database.write(
            lambda tx: broadcast.many(tx, spool.chunks(), token), conn=conn, wake=True
        )
        return self._sent(len(spool))

    async def abroadcast_many(self, messages: Messages, *, conn: Conn = None) -> int:
        """`broadcast_many`, without blocking the event loop. `messages` is read on a thread."""
        conn = await self._database.ajoined(conn)
        spool, token = await self._offload(_spooled, messages), _token(conn)
        await self._database.awrite(
            lambda tx: broadcast.many(tx, spool.chunks(), token), conn=conn, wake=True
        )
        return self._sent(len(spool))

    def _sent(self, count: int) -> int:
        if self.settings.trim:
            self._upkeep.wrote(count / _MESSAGES_BETWEEN_TRIMS)
        return count

    # Subscribing

    def subscribe(self, *names: Names, **options: Unpack[Options]) -> Subscription:
        """Hear these channels, and those that start with `prefix`.

        Everything that commits after this returns arrives, and nothing from before it was called,
        unless `after` names a position to replay from. Raises `MissedMessages` if that is trimmed.
        """
        inbox, opened = self._open(names, options)
        try:
            opened.result()
        except BaseException:
            leave(inbox)
            raise
        return self._subscription(inbox, options.get("callback"))

    def asubscribe(self, *names: Names, **options: Unpack[Options]) -> Subscribing:
        """`subscribe`, without blocking the event loop. Await it, or use it in `async with`."""

        async def opening() -> Subscription:
            inbox, opened = self._open(names, options)
            try:
                await asyncio.wrap_future(opened)
            except BaseException:
                leave(inbox)
                raise
            return self._subscription(inbox, options.get("callback"))

        return Subscribing(opening())

    def _open(self, names: Iterable[Names], options: Options) -> tuple[Inbox, Future[None]]:
        refuse_unknown("option", options, Options.__annotations__)
        if (callback := options.get("callback")) is not None:
            check_callback("callback", callback, "message")
        interest = Interest.of(names, options.get("prefix"))
        return self._post.open(interest, checked_position(options.get("after")))

    def _subscription(self, inbox: Inbox, callback: Callback | None) -> Subscription:
        subscription = Subscription(inbox, has_callback=callback is not None)
        if callback is not None:
            self._callbacks.attach(subscription, inbox, callback)
        return subscription

    # Looking after it

    def position(self) -> int:
        """The position of the last message so far. Whatever commits later comes after it."""
        return self._horizon().head

    def stats(self) -> Stats:
        trimmed, head, _ = self._horizon()
        first = self._database.read(trim.oldest)
        oldest = None if first is None else from_moment(first)
        return Stats(head - trimmed, head, trimmed, oldest, self._post.subscriptions)

    def recent(self, *, prefix: str = "", limit: int = 100) -> list[Glimpse]:
        """Among the last 10,000 messages, those whose channel starts so, newest first."""
        start, limit = escaped(prefix, "prefix"), page_size(limit, "Subscribe with after=.")
        newest = partial(read.newest, prefix=start, head=self.position(), limit=limit)
        return self._database.read(newest)

    def history(
        self, *names: Names, prefix: str | None = None, after: int = 0, limit: int = 100
    ) -> list[Message]:
        """The messages of these channels that are still kept, oldest first, without subscribing."""
        interest, limit = Interest.of(names, prefix), page_size(limit, "Go on with after=.")
        trimmed, head, _ = self._horizon()
        positions = (max(checked_position(after) or 0, trimmed), head)
        work = partial(read.between, interest=interest, positions=positions, limit=limit)
        return [one.opened() for one in self._database.read(work)]

    def trim(self, older_than: Duration | None = None) -> int:
        """Delete the messages that are older than this, or than `retention`, and count them."""
        age = None if older_than is None else seconds("older_than", older_than)
        return self._trimmer.trim(lambda: True, age)

    def migrate(self) -> list[str]:
        """Create or update the tables, and return the revisions applied. Safe to run at once."""
        return self._database.migrate()

    def close(self) -> None:
        """End the subscriptions, threads and connections. An engine of yours is left as it is."""
        self._post.close()
        self._callbacks.offload.close(wait=False)  # a callback may be stuck
        self._upkeep.close()
        self._database.close()

    def _horizon(self) -> Horizon:
        return SEQUENCER.advance(self._database, self.settings.timeout, lambda: True)

    aposition = twin(position)
    astats = twin(stats)
    arecent = twin(recent)
    ahistory = twin(history)
    atrim = twin(trim)
    amigrate = twin(migrate)


def _token(conn: Conn) -> str | None:
    return keys.new_key() if conn is None else None


def _spooled(messages: Messages) -> Spool[Outgoing]:
    def checked() -> Iterable[Outgoing]:
        for number, pair in enumerate(messages):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ConfigurationError("broadcast_many takes (name, payload) pairs.")
            try:
                yield Outgoing.of(*pair)
            except FirmError as error:
                error.add_note(f"It is message {number} of broadcast_many, which has sent nothing.")
                raise

    spool = Spool(Outgoing)
    for batch in batches(checked(), lambda one: one.size, most=2000):
        spool.add(batch)
    return spool
