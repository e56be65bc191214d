"""The writes that a caller asks for. Each one raises if it fails."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import msgspec

from firm_cache.errors import BadKey, NotACounter
from firm_cache.local import Local
from firm_cache.model import entry
from firm_cache.model.absent import MISS
from firm_cache.model.coder import Coder
from firm_cache.model.entry import Sighting
from firm_cache.model.space import Address, Space
from firm_cache.model.terms import Terms
from firm_cache.reader import Reader
from firm_cache.shard import Shard
from firm_cache.shards import Shards
from firm_cache.store import evict, tags, write
from firm_core.batches import batches
from firm_core.borrowed import Conn
from firm_core.errors import UnstorableValue
from firm_core.owned import Mode
from firm_core.spool import Spool
from firm_core.transactions import Transaction

Items = Mapping[str, object] | Iterable[tuple[str, object]]


class _Packed(msgspec.Struct, array_like=True):
    address: Address
    value: bytes


class Writer:
    def __init__(
        self, space: Space, shards: Shards, coder: Coder, local: Local | None, reader: Reader
    ) -> None:
        self._space = space
        self._shards = shards
        self._coder = coder
        self._local = local
        self._reader = reader

    def set(self, key: str, value: object, terms: Terms, conn: Conn) -> None:
        self._shards.check_joinable(conn)
        address = self._space.address(key)
        values = {address: self._coder.pack(address, value)}
        self._put(self._shards.of(address), values, terms, conn)

    def set_many(self, items: Items, terms: Terms, conn: Conn) -> None:
        self._shards.check_joinable(conn)
        spools = {shard: Spool(_Packed) for shard in self._shards.all}
        for batch in batches(self._packed(items), lambda one: len(one.value)):
            values = {one.address: one for one in batch}
            for shard, addresses in self._shards.split(values).items():
                spools[shard].add([values[address] for address in addresses])

        def put_share(shard: Shard) -> None:
            for chunk in spools[shard].chunks():
                self._put(shard, {one.address: one.value for one in chunk}, terms, conn)

        self._shards.each(put_share)

    def add(self, key: str, value: object, terms: Terms) -> bool:
        address = self._space.address(key)
        packed = self._coder.pack(address, value)

        def add(tx: Transaction, seen: Sighting, held: Any) -> bool:
            if held is MISS:
                write.put(tx, self._space, {address: packed}, terms)
            return held is MISS

        return self._change(key, address, add, len(packed))

    def increment(self, key: str, by: int, terms: Terms | None) -> int:
        """Without `terms`, it starts no counter."""
        address = self._space.address(key)

        def increment(tx: Transaction, seen: Sighting, count: Any) -> Any:
            if count is MISS and terms:
                write.put(tx, self._space, {address: self._coder.pack(address, by)}, terms)
                return by
            if type(count) is not int:
                return count
            packed = self._coder.pack(address, count + by)
            write.renew(tx, self._space, address, seen, packed, Terms(expires_at=seen.expires_at))
            return count + by

        count = self._change(key, address, increment)
        if count is MISS:
            raise KeyError("The key has no value to count on from.")
        if type(count) is not int:
            raise NotACounter(f"The key holds a {type(count).__name__}, so it cannot count.")
        return count

    def touch(self, key: str, terms: Terms) -> bool:
        address, coder = self._space.address(key), self._coder

        def touch(tx: Transaction, seen: Sighting, held: Any) -> bool:
            if held is MISS or not seen.hit:
                return False
            # Under the current secret, or a key that is only ever touched would outlast a rotation.
            packed = coder.wrap(address, coder.unpack(address, seen.hit[0]))
            write.renew(tx, self._space, address, seen, packed, terms)
            return True

        return self._change(key, address, touch, creates=False)

    def delete_many(self, keys: Iterable[str], conn: Conn) -> int:
        self._shards.check_joinable(conn)
        shares = self._shards.split(sorted(self._space.addresses(keys)))
        delete = write.delete if conn is None else write.blank

        def delete_share(shard: Shard) -> int:
            count = 0
            for some in batches(shares[shard]):
                work = partial(delete, space=self._space, addresses=some)
                count += self._write(shard, some, work, Mode.WRITE, conn)
            if conn is not None:  # it has left empty rows
                shard.evictor.wrote()
            return count

        return sum(self._shards.each(delete_share, shares))

    def invalidate(self, hashes: list[int], conn: Conn) -> None:
        self._shards.check_joinable(conn)

        def invalidate(shard: Shard) -> None:
            for some in batches(hashes):
                work = partial(tags.invalidate, space=self._space, tags=some)
                shard.write(work, Mode.AUTOCOMMIT, shard.database.joined(conn))
                shard.evictor.wrote(invalidations=len(some))

        try:
            self._shards.each(invalidate)
        finally:
            if self._local:
                self._local.forget_tagged()

    def clear(self) -> int:
        def clear(shard: Shard) -> int:
            total, more = 0, True
            while more:
                count, more = shard.write(partial(evict.clear_some, space=self._space), Mode.WRITE)
                total += count
            return total

        try:
            return sum(self._shards.each(clear))
        finally:
            self._reader.forget()

    def _packed(self, items: Items) -> Iterable[_Packed]:
        for number, item in enumerate(items.items() if isinstance(items, Mapping) else items):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise BadKey("Pass a dict of keys and values, or (key, value) pairs.")
            key, value = item
            address = self._space.address(key)
            try:
                yield _Packed(address, self._coder.pack(address, value))
            except UnstorableValue as error:
                error.add_note(f"It is item {number} of set_many, which has written nothing.")
                raise

    def _put(self, shard: Shard, values: dict[Address, bytes], terms: Terms, conn: Conn) -> None:
        work = partial(write.put, space=self._space, values=values, terms=terms)
        self._write(shard, values, work, Mode.AUTOCOMMIT, conn)
        shard.evictor.wrote(
            len(values), sum(map(entry.size_of, values, values.values(), strict=True))
        )

    def _change[T](
        self,
        key: str,
        address: Address,
        change: Callable[[Transaction, Sighting, Any], T],
        size: int = 0,
        *,
        creates: bool = True,
    ) -> T:
        """Call `change` with the key locked, what its row holds, and its value or `MISS`."""
        shard, problems = self._shards.of(address), []

        def work(tx: Transaction) -> T:
            seen, held = write.lock(tx, self._space, address, creates=creates), MISS
            try:
                held = self._coder.decode(address, seen.hit[0]) if seen.hit else MISS
            except Exception as error:
                problems.append(error)
            return change(tx, seen, held)

        result = self._write(shard, [address], work, Mode.ONCE if creates else Mode.WRITE, None)
        shard.evictor.wrote(1, entry.size_of(address, b"") + size)
        if problems:  # only now, as `on_error` may use the cache
            self._reader.unreadable(key, problems[-1])
        return result

    def _write[T](
        self,
        shard: Shard,
        addresses: Iterable[Address],
        work: Callable[[Transaction], T],
        mode: Mode,
        conn: Conn,
    ) -> T:
        try:
            return shard.write(work, mode, conn)
        finally:  # after an error too, as it may have committed
            if self._local:
                self._local.forget(map(self._space.key_at, addresses))
