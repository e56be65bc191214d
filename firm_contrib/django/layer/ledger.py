"""What the processes of a layer must agree on. It lives in the cache, which expires it."""

from contextlib import suppress
from itertools import chain, count

from firm_cache import Cache
from firm_core import keys


class Ledger:
    def __init__(self, cache: Cache, expiry: float, group_expiry: float) -> None:
        self._cache = cache
        self._expiry = expiry
        self._group_expiry = group_expiry

    # How many messages wait. The count starts again when its first message would have expired.

    def admit(self, channel: str, capacity: int) -> bool:
        if self._cache.increment(f"waiting:{channel}", ttl=self._expiry) <= capacity:
            return True
        self.release(channel)
        return False

    def release(self, channel: str) -> None:
        with suppress(KeyError):
            self._cache.decrement(f"waiting:{channel}", existing=True)

    # Every reader of a named channel hears each message. The one who deletes its ticket has it.

    def issue(self) -> str:
        self._cache.set(ticket := f"ticket:{keys.new_key()}", True, ttl=self._expiry)
        return ticket

    def is_open(self, ticket: str) -> bool:
        return bool(self._cache.get(ticket))

    def win(self, ticket: str) -> bool:
        return self._cache.delete(ticket)

    # The named channels of a group, which have no process to remember them. Each has a seat.

    def join(self, group: str, channel: str) -> None:
        seats, ttl = self._seats(group), self._group_expiry
        if own := [seat for seat, member in seats.items() if member == channel]:
            self._cache.set(own[0], channel, ttl=ttl)
        else:
            known = (seat for seat in self._all_seats(group) if seat not in seats)
            new = (f"seat:{group}:{self._cache.increment(f'seats:{group}')}" for _ in count())
            next(seat for seat in chain(known, new) if self._cache.add(seat, channel, ttl=ttl))
        self._cache.touch(f"seats:{group}", ttl=self._group_expiry)

    def leave(self, group: str, channel: str) -> None:
        self._cache.delete_many(
            [s for s, member in self._seats(group).items() if member == channel]
        )

    def members(self, group: str) -> set[str]:
        return set(self._seats(group).values())

    def clear(self) -> None:
        self._cache.clear()

    def _seats(self, group: str) -> dict[str, str]:
        return self._cache.get_many(seats) if (seats := self._all_seats(group)) else {}

    def _all_seats(self, group: str) -> list[str]:
        return [f"seat:{group}:{n + 1}" for n in range(self._cache.get(f"seats:{group}", 0))]
