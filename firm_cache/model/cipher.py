"""Encryption at rest: AES-256-GCM, under a key of its own for each write."""

import hmac
import os
from collections.abc import Sequence
from contextlib import suppress

from firm_cache.errors import UnreadableEntry
from firm_core.errors import MissingExtra

_SALT = 24
_NONCE = bytes(12)


class Cipher:
    """One AES key is good for 2^32 random nonces, which a busy cache would use up in weeks."""

    def __init__(self, secrets: Sequence[bytes]) -> None:
        try:
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ImportError as error:
            raise MissingExtra("Encrypting the cache", "encryption") from error
        self._aes, self._mismatch = AESGCM, InvalidTag
        self._secrets = secrets

    def encrypt(self, data: bytes, context: bytes) -> bytes:
        """The result opens only with the same `context`, so it cannot be moved to another key."""
        salt = os.urandom(_SALT)
        return salt + self._aes(_derive(self._secrets[0], salt)).encrypt(_NONCE, data, context)

    def decrypt(self, data: bytes, context: bytes) -> bytes:
        salt, sealed = data[:_SALT], data[_SALT:]
        for secret in self._secrets:
            with suppress(self._mismatch):
                return self._aes(_derive(secret, salt)).decrypt(_NONCE, sealed, context)
        raise UnreadableEntry("none of the encryption_keys opens it")


def _derive(secret: bytes, salt: bytes) -> bytes:
    return hmac.digest(secret, b"firm_cache\0" + salt, "sha256")
