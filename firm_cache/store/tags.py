"""Invalidate tags, and tell whether an entry's tags have been invalidated since it was stamped.

An invalidation is a new row with a random weight, so transactions that name one tag never wait for
each other. A tag's state is the sum of its weights, which changes at each commit, in whatever order
they come. An entry is current while its tags have the sums that it was stamped with.
"""

import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from firm_cache.model.entry import Stamp
from firm_cache.model.space import Space
from firm_cache.schema import entries, invalidations
from firm_core import keys
from firm_core.primitives import Expression, Move, Take
from firm_core.sql import constant, now, one_of, param
from firm_core.statements import Statement, as_json
from firm_core.transactions import Transaction

_MODULUS = 2**40  # millions of such weights add up without overflow
_UNMERGED = 0
_BATCH = 1000
#: Room for an entry that is older than it looks: a caller's transaction may have stamped it from an
#: old snapshot, or may not have committed it yet.
_MARGIN = 86400 * 1_000_000

_random = random.SystemRandom()  # an application may seed the usual one alike in each process
_read_stamp = msgspec.json.Decoder(list[tuple[int, int | None]]).decode

_tag_hash, _merged_at = invalidations.c.tag_hash, invalidations.c.merged_at
_NAMESPACE = param("namespace", entries.c.namespace)
_OURS = invalidations.c.namespace == _NAMESPACE
_OLDEST_ENTRY = sa.func.coalesce(
    sa.select(sa.func.min(entries.c.written_at))
    .where(entries.c.namespace == _NAMESPACE)
    .scalar_subquery(),
    now(),
)


def _sums_and(moment: Expression) -> Statement:
    """A row for each tag that has a sum, and one with the key None for `moment`."""
    sums = sa.select(_tag_hash, sa.func.sum(invalidations.c.weight))
    sums = sums.where(one_of(_tag_hash, "tags")).group_by(_tag_hash)
    return Statement(sa.union_all(sums, sa.select(sa.null(), moment)))


_SUMS_AND_NOW = _sums_and(now())
_SUMS_AND_OLDEST = _sums_and(_OLDEST_ENTRY)
_UNMERGED_TAGS = Statement(
    sa.select(_tag_hash).where(_OURS, _merged_at == constant(_UNMERGED)).limit(constant(_BATCH))
)
_NAMESPACE_AT = Statement(
    sa.select(invalidations.c.namespace)
    .where(_tag_hash >= param("start"))
    .order_by(_tag_hash)
    .limit(constant(1))
)
_TAKE_BY_TAG = Move(
    Take(invalidations, "firm_cache_invalidations_by_tag", one_of(_tag_hash, "tags"), [_tag_hash]),
    None,
    returning=[_tag_hash, invalidations.c.weight],
)
_FIRST_MERGED_AND_OLDEST = Statement(
    sa.select(
        sa.select(sa.func.min(_merged_at))
        .where(_OURS, _merged_at > constant(_UNMERGED))
        .scalar_subquery(),
        _OLDEST_ENTRY,
    )
)
_SPENT = _OURS & (_merged_at > constant(_UNMERGED)) & (_merged_at < param("before"))
_DELETE_SPENT = Move(
    Take(invalidations, "firm_cache_invalidations_by_age", _SPENT, [_merged_at]), None
)


def invalidate(tx: Transaction, space: Space, tags: Collection[int]) -> None:
    _insert(tx, space.name, {tag: _random.randrange(1, _MODULUS) for tag in tags}, _UNMERGED)


def stamp(tx: Transaction, space: Space, tags: Sequence[int]) -> Stamp:
    if not tags:
        return Stamp(tx.now())
    sums, moment = _sums(tx, _SUMS_AND_NOW, space, tags)
    return Stamp(moment, as_json([(tag, sums.get(tag)) for tag in tags]))


def are_current(tx: Transaction, space: Space, stamps: Sequence[Stamp]) -> list[bool]:
    stamped = [_read_stamp(one.tags or "[]") for one in stamps]
    wanted = {tag for pairs in stamped for tag, _ in pairs}
    sums, oldest = _sums(tx, _SUMS_AND_OLDEST, space, wanted)
    # A tag without rows has been pruned, which every entry that is left is too young to mind. One
    # that is older than the oldest was evicted after it was read, and may have minded.
    return [
        one.at >= oldest - _MARGIN and all(sums.get(tag, then) == then for tag, then in pairs)
        for one, pairs in zip(stamps, stamped, strict=True)
    ]


def some_namespace(tx: Transaction) -> str | None:
    """One that has invalidations, by chance, so that those nobody uses any more get a turn too."""
    name: str | None = tx.value(_NAMESPACE_AT, {"start": _random.randrange(-(2**63), 2**63)})
    return name or tx.value(_NAMESPACE_AT, {"start": -(2**63)})


def unmerged(tx: Transaction, namespace: str) -> set[int]:
    return {tag for (tag,) in tx.rows(_UNMERGED_TAGS, {"namespace": namespace})}


def merge(tx: Transaction, namespace: str, tags: Collection[int]) -> int:
    """Put one row in place of each tag's, with the same sum and a time by which they committed."""
    sums = Counter[int]()
    rows = tx.move(_TAKE_BY_TAG, {"tags": tags, "limit": 5 * _BATCH})
    for _, tag, weight in rows:
        sums[tag] += weight
    _insert(tx, namespace, sums, tx.now())
    return len(rows)


def prunable_before(tx: Transaction, namespace: str) -> int | None:
    """The time before which merged rows are older than every entry, if there are such rows."""
    ((first, oldest),) = tx.rows(_FIRST_MERGED_AND_OLDEST, {"namespace": namespace})
    before: int = oldest - _MARGIN
    return before if first is not None and first < before else None


def prune(tx: Transaction, namespace: str, before: int) -> int:
    return len(tx.move(_DELETE_SPENT, {"namespace": namespace, "before": before, "limit": _BATCH}))


def _insert(tx: Transaction, namespace: str, weights: Mapping[int, int], merged_at: int) -> None:
    rows = [
        (keys.new_key(), namespace, tag, weight % _MODULUS, merged_at)
        for tag, weight in weights.items()
    ]
    tx.insert_many(invalidations, rows)


def _sums(
    tx: Transaction, statement: Statement, space: Space, tags: Collection[int]
) -> tuple[dict[int, int], int]:
    found: dict[Any, Any] = dict(tx.rows(statement, {"namespace": space.name, "tags": tags}))
    moment = int(found.pop(None))
    return {tag: int(total) % _MODULUS for tag, total in found.items()}, moment
