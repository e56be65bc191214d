"""What a write says about how long its entry is good for."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, TypedDict

from firm_cache.errors import BadKey
from firm_cache.model.space import FOREVER, Space
from firm_core.errors import ConfigurationError
from firm_core.quantities import Duration, aware, microseconds, seconds, to_moment
from firm_core.text import refuse_unknown

MOST_TAGS = 100


class Expiry(TypedDict, total=False):
    ttl: Duration | None
    expires_at: datetime | None


class Options(Expiry, total=False):
    tags: str | Iterable[str] | None


class FetchOptions(Options, total=False):
    stale: Duration | None


class Terms(NamedTuple):
    """Times are in microseconds."""

    ttl: int = FOREVER
    expires_at: int | None = None
    stale: int = 0
    tags: Sequence[int] = ()


PLAIN = Terms()


def read_terms(space: Space, options: FetchOptions | Options | Expiry, allowed: type) -> Terms:
    if not options:
        return PLAIN
    given = dict[str, object](options)
    refuse_unknown("option", given, allowed.__annotations__)
    ttl, expires_at, stale, tags = map(given.get, ("ttl", "expires_at", "stale", "tags"))
    if ttl is not None and expires_at is not None:
        raise ConfigurationError("Give ttl or expires_at, not both.")
    hashes = () if tags is None else space.tags(tags)  # type: ignore[arg-type]
    if len(hashes) > MOST_TAGS:
        raise BadKey(f"An entry has at most {MOST_TAGS} tags.")
    return Terms(
        FOREVER if ttl is None else microseconds(seconds("ttl", ttl)),
        None if expires_at is None else to_moment(aware("expires_at", expires_at)),
        0 if stale is None else microseconds(seconds("stale", stale)),
        hashes,
    )
