"""The databases of a cache, and which of them has a key."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from firm_cache.model.space import Address
from firm_cache.shard import Shard
from firm_core.borrowed import Conn
from firm_core.connector import Target
from firm_core.errors import ConfigurationError, DatabaseError, WrongConnection
from firm_core.keys import digest
from firm_core.names import checked_name


class Shards:
    def __init__(
        self, database: Target, named: Mapping[str, Target] | None, make: Callable[[Target], Shard]
    ) -> None:
        if named is not None:
            _check(database, named)
        self._named = {
            checked_name("shard name", name).encode(): make(target)
            for name, target in (named or {"main": database}).items()
        }
        self.all = list(self._named.values())
        self.only = self.all[0] if len(self.all) == 1 else None

    def of(self, address: Address) -> Shard:
        """Each shard draws a lot for the key. So a new one takes only the keys that it wins."""
        return self.only or self._named[max(self._named, key=lambda n: digest(n + address[1]))]

    def split(self, addresses: Iterable[Address]) -> dict[Shard, list[Address]]:
        shares = defaultdict(list)
        for address in addresses:
            shares[self.of(address)].append(address)
        return shares

    def each[T](self, call: Callable[[Shard], T], shards: Iterable[Shard] | None = None) -> list[T]:
        """If one fails, the others still have their turn before it raises."""
        results, errors = [], []
        for shard in self.all if shards is None else shards:
            try:
                results.append(call(shard))
            except DatabaseError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return results

    def check_joinable(self, conn: Conn) -> None:
        if conn is not None and not self.only:
            raise WrongConnection(
                "A cache with several shards cannot join one database's transaction. "
                "Leave conn= out, and make this call after the commit."
            )


def _check(database: Target, named: Mapping[str, Target]) -> None:
    if database is not None:
        raise ConfigurationError("Give a database or shards, not both.")
    if not isinstance(named, Mapping) or not named or None in named.values():
        raise ConfigurationError(
            "shards must give each database a name that will not change, because the names "
            "decide where keys go: shards={'a': url_a, 'b': url_b}."
        )
