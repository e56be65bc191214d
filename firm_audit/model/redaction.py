"""Which names say that their value is a secret."""

import functools
import re

REDACTED = "[redacted]"

_SECRET = re.compile(
    "passw|passphrase|passcode|pwd|secret(?!ar)|token|credential|authorization|cookie"
    "|(api|access|private|secret|session|signing|encryption|auth)key|(recovery|backup)code"
)
_SECRET_WORDS = {"pass", "pw", "otp", "totp", "jwt", "salt", "cvv", "cvc"}
#: `token_id` and `password_changed_at` tell of a secret, and hold none.
_ABOUT_ONE = {"id", "at", "count"}
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Za-z][a-z]*")


@functools.lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _ABOUT_ONE:
        return False
    return bool(_SECRET.search("".join(words)) or _SECRET_WORDS.intersection(words))
