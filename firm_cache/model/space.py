"""A namespace, and where its keys and tags are stored."""

from collections.abc import Iterable

from firm_cache.errors import BadKey
from firm_core.keys import digest
from firm_core.names import checked_name
from firm_core.quantities import microseconds

LONGEST_KEY = 1024
LONGEST_NAMESPACE = 100
#: A length of time that never passes, and that two moments can be added to without overflow.
FOREVER = 2**61

#: The hash that finds an entry, and the full key that it is then checked against.
Address = tuple[int, bytes]


class Space:
    def __init__(self, namespace: str, max_age: float | None) -> None:
        self.name = checked_name("namespace", namespace, LONGEST_NAMESPACE)
        self.max_age = FOREVER if max_age is None else microseconds(max_age)
        self._prefix = self.name.encode() + b"\0"  # no namespace holds this byte

    def address(self, key: str, kind: str = "key") -> Address:
        try:
            text = str.encode(key, "utf-8", "surrogatepass")
        except TypeError:
            raise BadKey(f"A {kind} must be a str, not {type(key).__name__}.") from None
        if len(text) > LONGEST_KEY:
            raise BadKey(
                f"A {kind} has at most {LONGEST_KEY:,} bytes as UTF-8, and this one has "
                f"{len(text):,}. Use a digest of it."
            )
        full_key = self._prefix + text
        return digest(full_key), full_key

    def key_at(self, address: Address) -> str:
        return address[1].removeprefix(self._prefix).decode("utf-8", "surrogatepass")

    def addresses(self, keys: Iterable[str]) -> dict[Address, str]:
        if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
            raise BadKey(f"Pass a list of keys, not one {type(keys).__name__}.")
        return {self.address(key): key for key in keys}

    def tags(self, tags: str | Iterable[str]) -> list[int]:
        """The distinct hashes. Two tags with one hash would only invalidate each other."""
        listed = [tags] if isinstance(tags, str) or not isinstance(tags, Iterable) else tags
        return list({self.address(tag, "tag")[0] for tag in listed})
