"""How much of a bulk call goes into one statement."""

from collections.abc import Callable, Iterable, Iterator

from firm_core.dialects.portable import ROWS_AT_ONCE

_MOST_BYTES = 4 * 2**20  # as hex or escaped, it still fits MariaDB's 16 MB packet


def batches[T](
    items: Iterable[T], size: Callable[[T], int] = lambda item: 0, most: int = ROWS_AT_ONCE
) -> Iterator[list[T]]:
    batch: list[T] = []
    total = 0
    for item in items:
        total += (own := size(item))
        if batch and (len(batch) == most or total > _MOST_BYTES):
            yield batch
            batch, total = [], own
        batch.append(item)
    if batch:
        yield batch
