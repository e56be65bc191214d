"""The async twins of the cache's writes."""

import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Protocol

from firm_cache.model.space import Space
from firm_cache.shards import Shards
from firm_core.offloading import named_as_twin


class _Sharded(Protocol):
    _space: Space
    _shards: Shards


def twin[Owner: _Sharded, **P, T](
    method: Callable[Concatenate[Owner, P], T],
) -> Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]:
    """A call about one key runs on its shard's threads, so a stalled shard ties up no others."""
    has_key = method.__code__.co_varnames[1:2] == ("key",)
    untyped: Callable[..., T] = method

    async def offloaded(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        shards = self._shards
        shard = shards.all[0]
        if (conn := kwargs.get("conn")) is not None:
            shards.check_joinable(conn)
            return await shard.database.lend(
                conn, lambda lent: untyped(self, *args, **kwargs | {"conn": lent})
            )
        if has_key and args and len(shards.all) > 1:
            shard = shards.of(self._space.address(args[0]))  # type: ignore[arg-type]
        asked_at = time.monotonic()

        def call() -> T:
            shard.check_in_time(asked_at)
            return method(self, *args, **kwargs)

        return await shard.database.offload(call)

    return named_as_twin(offloaded, method)
