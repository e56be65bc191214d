"""Which names say that their value is a secret."""

import functools
import re
from typing import Any

REDACTED = "[redacted]"

_SECRET = re.compile(
    "passw|passphrase|passcode|pwd|secret(?!ar)|token|credential|authorization|cookie"
    "|(api|access|private|secret|session|signing|encryption|auth)key|bearer"
    "|(recovery|backup|reset|verification|confirmation|access|auth|login)code"
)
_SECRET_WORDS = {"pass", "pw", "otp", "totp", "jwt", "salt", "cvv", "cvc"}
#: `token_id` and `password_changed_at` tell of a secret, and hold none.
_ABOUT_ONE = {"id", "at", "count"}
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Za-z][a-z]*")


@functools.lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _ABOUT_ONE:
        return words[-2:] == ["session", "id"]
    return bool(_SECRET.search("".join(words)) or _SECRET_WORDS.intersection(words))


def holds_secret(column: Any, attribute: str = "") -> bool:
    """By its names, or as a foreign key to a secret. A number that is called an id holds none."""
    referred = (key.target_fullname.rpartition(".")[2] for key in column.foreign_keys)
    is_number = any(base.__name__ == "Integer" for base in type(column.type).__mro__)
    names = (attribute, column.name, *referred)
    return any(
        is_secret(name) and not (is_number and name.lower().endswith("id")) for name in names
    )
