"""Signatures to the Standard Webhooks scheme (standardwebhooks.com)."""

import base64
import binascii
import hmac
from collections.abc import Sequence

from firm_core.errors import ConfigurationError

_SHORTEST = 16


def keys_of(secrets: object) -> list[bytes]:
    """From one secret or several, each base64 with or without `whsec_` in front, or bytes."""
    listed = secrets if isinstance(secrets, list | tuple) else [secrets]
    keys = [_key_of(one) for one in listed]
    if not keys or min(map(len, keys)) < _SHORTEST:
        raise ConfigurationError(
            f"A signing secret is whsec_ and then at least {_SHORTEST} random bytes in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return keys


def headers(keys: Sequence[bytes], message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    signed = f"{message_id}.{timestamp}.".encode() + body
    digests = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(f"v1,{digest}" for digest in digests),
    }


def _key_of(secret: object) -> bytes:
    if not isinstance(secret, str):
        return secret if isinstance(secret, bytes) else b""
    text = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except binascii.Error, ValueError:
        return b""
