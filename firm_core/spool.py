"""Holds the input of a bulk call, so that it is checked whole before anything is written."""

import bisect
import tempfile
import threading
import weakref
from collections.abc import Iterator

import msgspec

_IN_MEMORY = 8 * 2**20


class Spool[T]:
    """Chunks of items that can be read again after a retry. Past 8 MB they wait on disk."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.msgpack.Decoder(list[kind]).decode  # type: ignore[valid-type]
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._offsets = [0]
        self._starts = [0]
        self._last_read: tuple[int, list[T]] = (-1, [])

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> T:
        number = bisect.bisect_right(self._starts, index) - 1
        return self._chunk(number)[index - self._starts[number]]

    def add(self, chunk: list[T]) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(msgspec.msgpack.encode(chunk)))
        self._starts.append(len(self) + len(chunk))

    def chunks(self) -> Iterator[list[T]]:
        return map(self._chunk, range(len(self._starts) - 1))

    def _chunk(self, number: int) -> list[T]:
        with self._lock:
            if self._last_read[0] != number:
                start, end = self._offsets[number : number + 2]
                self._file.seek(start)
                self._last_read = (number, self._decode(self._file.read(end - start)))
            return self._last_read[1]
