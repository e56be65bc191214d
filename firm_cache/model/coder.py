"""A value's way to the bytes that are stored, and back.

A *frame* is one byte that names a format, then the data. Compressing or encrypting a frame gives
another frame. So an entry says how to read it, and settings can change without clearing the cache.
"""

import pickle
from collections.abc import Callable
from compression import zstd
from contextlib import suppress
from typing import Any

import msgspec

from firm_cache.errors import Unpicklable, UnreadableEntry, ValueTooLarge
from firm_cache.model.cipher import Cipher
from firm_cache.model.entry import size_of
from firm_cache.model.space import Address
from firm_cache.settings import Settings
from firm_core import codec
from firm_core.annotations import Shape
from firm_core.text import unknown

LARGEST_VALUE = 4 * 2**20

_BYTES, _TEXT, _JSON, _MSGPACK, _PICKLE = b"B", b"T", b"J", b"M", b"P"
_COMPRESSED, _ENCRYPTED = b"Z", b"E"
_WORTH_COMPRESSING = 0.9


def _as_json(value: object) -> bytes:
    return _JSON + msgspec.json.encode(codec.lower(value, limit=LARGEST_VALUE))


def _as_msgpack(value: object) -> bytes:
    try:
        plain = codec.lower(value, limit=LARGEST_VALUE, binary=True)
        return _MSGPACK + msgspec.msgpack.encode(plain)
    except OverflowError:  # it has no integer of over 64 bits
        return _as_json(value)


def _as_pickle(value: object) -> bytes:
    try:
        return _PICKLE + pickle.dumps(value, 5)
    except Exception as error:
        raise Unpicklable(f"value cannot be pickled: {error}") from error


_WRITERS = {"json": _as_json, "msgpack": _as_msgpack, "pickle": _as_pickle}
_READERS: dict[int, Callable[[bytes], Any]] = {
    _BYTES[0]: bytes,
    _TEXT[0]: bytes.decode,
    _JSON[0]: lambda data: codec.restore(msgspec.json.decode(data), data),
    _MSGPACK[0]: lambda data: codec.restore(msgspec.msgpack.decode(data), data),
}


class Coder:
    def __init__(self, name: str, settings: Settings) -> None:
        if not isinstance(name, str) or name not in _WRITERS:
            raise unknown("coder", name, _WRITERS)
        #: Whether any object comes back as it was, with no help from an annotation.
        self.keeps_classes = name == "pickle"
        self._write = _WRITERS[name]
        # Unpickling runs code, so only a cache that was told to does it.
        self._readers = _READERS | {_PICKLE[0]: pickle.loads} if self.keeps_classes else _READERS
        self._cipher = Cipher(settings.encryption_keys) if settings.encryption_keys else None
        self._compress_from = settings.compress_from
        self._max_size = settings.max_size

    def pack(self, address: Address, value: object, shape: Shape | None = None) -> bytes:
        """Raises `UnstorableValue` for a value that is too large or would not come back."""
        try:
            frame = self._frame(shape.lower(value, limit=LARGEST_VALUE) if shape else value)
        except codec.TooBig:
            raise _too_large(f"the limit of {LARGEST_VALUE:,} bytes") from None
        return self.wrap(address, frame)

    def wrap(self, address: Address, frame: bytes) -> bytes:
        """The reverse of `unpack`."""
        if self._compress_from and len(frame) > self._compress_from:
            compressed = zstd.compress(frame, 1)
            if len(compressed) < len(frame) * _WORTH_COMPRESSING:
                frame = _COMPRESSED + compressed
        if self._cipher:
            frame = _ENCRYPTED + self._cipher.encrypt(frame, address[1])
        if self._max_size and size_of(address, frame) > self._max_size:
            raise _too_large(f"the whole cache's max_size of {self._max_size:,} bytes")
        return frame

    def decode(self, address: Address, stored: bytes, shape: Shape | None = None) -> Any:
        """`unpack`, then `load`."""
        if not (self._cipher or shape) and (read := self._readers.get(stored[0])):
            return read(stored[1:])
        return self.load(self.unpack(address, stored), shape)

    def unpack(self, address: Address, stored: bytes) -> bytes:
        """The plain frame inside what `pack` gave."""
        frame = bytes(stored)  # psycopg2 gives a memoryview
        if self._cipher:
            # Or whoever can write to the table could plant a value.
            if not frame.startswith(_ENCRYPTED):
                raise UnreadableEntry("it is not encrypted")
            frame = self._cipher.decrypt(frame[1:], address[1])
        if frame[0] == _COMPRESSED[0]:
            decompressor = zstd.ZstdDecompressor()
            frame = decompressor.decompress(frame[1:], LARGEST_VALUE + 2)
            if not decompressor.eof:
                raise UnreadableEntry("it is cut short, or its size is past the limit")
        return frame

    def load(self, frame: bytes, shape: Shape | None = None) -> Any:
        """A new copy of the value in a plain frame."""
        if read := self._readers.get(frame[0]):
            return shape.rebuild(read(frame[1:])) if shape else read(frame[1:])
        needs = {_PICKLE: 'coder="pickle"', _ENCRYPTED: "encryption_keys"}.get(frame[:1])
        raise UnreadableEntry(f"it needs {needs}" if needs else "its format is unknown")

    def _frame(self, value: object) -> bytes:
        frame = None
        if type(value) is bytes:
            frame = _BYTES + value[: LARGEST_VALUE + 1]
        elif type(value) is str:
            with suppress(UnicodeEncodeError):  # the codec says what is wrong with it
                frame = _TEXT + value[: LARGEST_VALUE + 1].encode()
        frame = frame or self._write(value)
        if len(frame) > LARGEST_VALUE + 1:
            raise codec.TooBig(LARGEST_VALUE)
        return frame


def _too_large(limit: str) -> ValueTooLarge:
    return ValueTooLarge(
        f"The value is larger than {limit}, so nothing was stored. If the key has an older value, "
        "it is still there: delete it, or store less."
    )
