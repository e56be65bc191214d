"""The keys that sign events and seals, and what counts as signed."""

import hashlib
import hmac
from collections.abc import Sequence

_ID_LENGTH = 8


class Keyring:
    def __init__(self, secrets: Sequence[bytes], signed_after: int | None) -> None:
        #: Up to here, what protects the log is the signed seals that come later.
        self.signed_after = signed_after or 0
        self._macs = {_id_of(one): hmac.new(one, digestmod=hashlib.sha256) for one in secrets}
        self._signer = next(iter(self._macs), None)

    def __bool__(self) -> bool:
        return self._signer is not None

    def sign(self, content: bytes) -> str | None:
        return self._signer and self._signature(self._signer, content)

    def lacks_key_for(self, signature: str | None, position: int) -> bool:
        return (
            signature is not None
            and position > self.signed_after
            and signature[:_ID_LENGTH] not in self._macs
        )

    def flaw(self, content: bytes, signature: str | None, position: int | None) -> str | None:
        """Why this is not to be trusted. Without a key, nothing can be told."""
        if not self._signer or (position is not None and position <= self.signed_after):
            return None
        if signature is None:
            return (
                "has no signature. It is forged, or was written without the key: "
                "if the log had none at the time, set signed_after"
            )
        if (key_id := signature[:_ID_LENGTH]) not in self._macs:
            return (
                f"is signed with the key {key_id!r}, which was not given. It is forged, "
                "or the key is wrong, or an earlier key is missing from the list"
            )
        if signature.isascii() and hmac.compare_digest(signature, self._signature(key_id, content)):
            return None
        return "does not match its signature"

    def _signature(self, key_id: str, content: bytes) -> str:
        mac = self._macs[key_id].copy()
        mac.update(content)
        return f"{key_id}:{mac.hexdigest()}"


def _id_of(secret: bytes) -> str:
    return hmac.digest(secret, b"firm_audit key", "sha256").hex()[:_ID_LENGTH]
