"""How much of a bulk call goes into one statement."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from firm_cache.model.coder import LARGEST_VALUE
from firm_core.dialects.base import ROWS_AT_ONCE

T = TypeVar("T")


def batches(items: Iterable[T], size: Callable[[T], int] = lambda item: 0) -> Iterator[list[T]]:
    batch: list[T] = []
    total = 0
    for item in items:
        total += (own := size(item))
        if batch and (len(batch) == ROWS_AT_ONCE or total > LARGEST_VALUE):
            yield batch
            batch, total = [], own
        batch.append(item)
    if batch:
        yield batch
