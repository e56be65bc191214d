"""Polls for all the subscriptions of a `Channel`, on one thread and one connection."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from firm_channel.errors import MissedMessages
from firm_channel.inbox import Inbox
from firm_channel.model.routes import Routes
from firm_channel.settings import Settings
from firm_channel.store import read
from firm_channel.store.order import SEQUENCER
from firm_core.database import Database
from firm_core.offloading import settle
from firm_core.sequencer import Horizon
from firm_core.wakeups import COALESCE

_PAGE = (1000, 4 * 2**20)
#: The wait between polls just after a wake-up, which may come before its commit or stand for many.
_ALERT_POLL = 0.004
_ALERT_FOR = 1.5 * COALESCE
#: The time that a tick gives to those who are behind, before it polls for the others again.
_CATCHING_UP = 0.005


class Join(NamedTuple):
    inbox: Inbox
    after: int | None
    done: Future[None]


class Listener:
    """Other threads only append to `joining` and `asking`, and call `alert`."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.joining: deque[Join] = deque()
        #: Inboxes that have ended, or are behind and have room.
        self.asking: deque[Inbox] = deque()
        self.inboxes: set[Inbox] = set()
        #: Every live inbox has had the messages up to here.
        self.cursor = 0
        self._database = database
        self._settings = settings
        self._live: set[Inbox] = set()
        self._routes = Routes[Inbox]()
        self._hungry: dict[Inbox, None] = {}
        self._alert_until = 0.0
        self._idle_poll = settings.poll_interval * (
            10 if database.wakeups.hears_every_commit else 1
        )

    def alert(self) -> bool:
        """Poll often for a while. Returns whether it was not doing so already."""
        before, self._alert_until = self._alert_until, (now := time.monotonic()) + _ALERT_FOR
        return before <= now

    def tick(self) -> float:
        self._hear_requests()
        if self.joining:
            horizon = self._admit([self.joining.popleft() for _ in range(len(self.joining))])
        elif self.inboxes:
            horizon = SEQUENCER.advance(self._database, self._settings.timeout, lambda: False)
            self._follow(horizon)
        else:
            return self._idle_poll
        if self.cursor < horizon.head:
            self._deliver(horizon.head)
        until = time.monotonic() + _CATCHING_UP
        while self._hear_requests() and time.monotonic() < until:
            self._catch_up(next(iter(self._hungry)))
        if self.cursor < horizon.head or horizon.waiting or self._hungry:
            return 0
        return _ALERT_POLL if time.monotonic() < self._alert_until else self._idle_poll

    def _hear_requests(self) -> bool:
        while self.asking:
            inbox = self.asking.popleft()
            if inbox.end:
                self._forget(inbox)
            elif inbox in self.inboxes:
                self._hungry[inbox] = None
        return bool(self._hungry)

    def _admit(self, joins: list[Join]) -> Horizon:
        joins = [join for join in joins if join.done.set_running_or_notify_cancel()]
        try:
            # What committed before they asked gets its position first, and so is not theirs.
            horizon = SEQUENCER.advance(self._database, self._settings.timeout, lambda: True)
        except Exception as error:
            for join in joins:
                join.done.set_exception(error)
            if self.inboxes:
                raise
            return Horizon(0, self.cursor, None)
        self._follow(horizon)
        for inbox, after, done in joins:
            start = horizon.head if after is None else after
            if missed := _missed(start, horizon):
                done.set_exception(missed)
                continue
            if not inbox.end:
                self.inboxes.add(inbox)
                self._put(inbox, read.Page([], start, 0), live=start >= self.cursor)
            done.set_result(None)
        return horizon

    def _follow(self, horizon: Horizon) -> None:
        if horizon.head < self.cursor:  # the database has lost its last commits
            self._end_if(self.inboxes, lambda inbox: _missed(self.cursor, horizon))
        if not self._live:
            self.cursor = horizon.head

    def _deliver(self, head: int) -> None:
        sieve = read.by_hashes(self._routes.hashes())
        page = self._page(sieve, self._routes.to, (self.cursor, head), _PAGE)
        if page.trimmed > self.cursor:
            horizon = Horizon(page.trimmed, max(head, page.trimmed), None)
            self._end_if(
                self._live, lambda inbox: _missed(max(inbox.through, self.cursor), horizon)
            )
        shares = defaultdict(list)
        for message in page.messages:
            for inbox in self._routes.to(message.channel):
                shares[inbox].append(message)
        waking = []
        for inbox, messages in shares.items():
            waking += inbox.put(messages, page.through, live=True)
            self._route(inbox)
        self.cursor = page.through
        settle(waking)
        self.alert()

    def _catch_up(self, inbox: Inbox) -> None:
        sieve, positions = read.by_interest(inbox.interest), (inbox.through, self.cursor)
        room = (min(inbox.room[0], _PAGE[0]), min(inbox.room[1], _PAGE[1]))
        page = self._page(sieve, inbox.interest.covers, positions, room)
        del self._hungry[inbox]
        horizon = Horizon(page.trimmed, max(self.cursor, page.trimmed), None)
        if missed := _missed(inbox.through, horizon):
            self._end_if({inbox}, lambda inbox: missed)
        else:
            self._put(inbox, page, live=page.through == self.cursor)

    def _page(
        self,
        sieve: read.Sieve,
        is_wanted: Callable[[str], object],
        positions: tuple[int, int],
        room: tuple[int, int],
    ) -> read.Page:
        work = partial(read.page, sieve=sieve, is_wanted=is_wanted, positions=positions, room=room)
        return self._database.read(work, within=self._settings.timeout)

    def _put(self, inbox: Inbox, page: read.Page, *, live: bool) -> None:
        settle(inbox.put(page.messages, page.through, live=live))
        self._route(inbox)

    def _route(self, inbox: Inbox) -> None:
        if inbox.is_live and inbox not in self._live:
            self._live.add(inbox)
            self._routes.add(inbox.interest, inbox)
        elif not inbox.is_live and inbox in self._live:
            self._live.remove(inbox)
            self._routes.remove(inbox.interest, inbox)

    def _end_if(self, inboxes: set[Inbox], why: Callable[[Inbox], MissedMessages | None]) -> None:
        for inbox in list(inboxes):
            if not inbox.end and (error := why(inbox)):
                settle(inbox.finish(error))
            if inbox.end:
                self._forget(inbox)

    def _forget(self, inbox: Inbox) -> None:
        self._route(inbox)
        self.inboxes.discard(inbox)
        self._hungry.pop(inbox, None)


def _missed(position: int, horizon: Horizon) -> MissedMessages | None:
    if position < horizon.trimmed:
        cause = f"Messages up to {horizon.trimmed:,} have been trimmed"
    elif position > horizon.head:
        cause = f"This database's messages end at {horizon.head:,}, so it is another, or restored"
    else:
        return None
    return MissedMessages(
        f"Cannot go on from position {position:,}. {cause}. "
        "Subscribe again without after=, and then reload what the messages would have told you."
    )
