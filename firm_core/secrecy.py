"""Which names say that their value is a secret, and which text looks like one."""

import functools
import re
from typing import Any

REDACTED = "[redacted]"

_SECRET = re.compile(
    "passw|passphrase|passcode|pwd|secret(?!ar)|token|credential|authorization|cookie"
    "|(api|access|private|secret|session|signing|encryption|auth)key|bearer|sessiondata"
    "|(recovery|backup|reset|verification|confirmation|access|auth|login)code"
)
_SECRET_WORDS = {"pass", "pw", "otp", "totp", "jwt", "salt", "cvv", "cvc"}
#: `token_id` and `password_changed_at` tell of a secret, and hold none.
_ABOUT_ONE = {"id", "at", "count"}
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Za-z][a-z]*")

_LOGIN = re.compile(r"(://[^\s:/@]{0,100}:)(?![0-9]{1,5}/)[^\s]{1,200}@")
_IN_QUERY = re.compile(r"([?&](?:key|sig|signature|code|auth)=)[^\s&\"']+", re.IGNORECASE)
_TOKEN = re.compile(
    r"(?<![\w-])(?:(?:Bearer|Basic) [\w.~+/=-]{12,}|eyJ[\w-]{8,}\.[\w.-]{16,}|AKIA[0-9A-Z]{16}"
    r"|(?:[sr]k_live_|[sr]k_test_|sk-|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w+/=-]{12,})"
)
_NAMED = re.compile(r"""(?<![\w-])([\w-]{1,60})(?:\\?["'])?(?: ?= ?|: |(?<=["'])[:,] ?)""")
_WORDS = re.compile(r"[A-Za-z_-]{1,60}")
_CLASS = re.compile(r"(?:[A-Z][a-z]+){2,}")
_VALUE = re.compile(
    r"""b?\\?"[^"\n]{0,2000}"|b?'[^'\n]{0,2000}'|\[[^]\n]{0,2000}\]"""
    r"|(?:(?:Token|Digest|Bearer|Basic) )?[^\s&,;)}\]]+"
)


@functools.lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _ABOUT_ONE:
        return words[-2:] == ["session", "id"]
    return bool(_SECRET.search("".join(words)) or _SECRET_WORDS.intersection(words))


def redacted(value: Any) -> Any:
    """For a page: plain data without what lies under a secret's name, or looks like a secret."""
    if isinstance(value, dict):
        return {
            key: REDACTED if is_secret(str(key)[:200]) else redacted(part)
            for key, part in value.items()
        }
    if isinstance(value, list | tuple):
        if (
            len(value) == 2
            and isinstance(value[0], str)
            and _WORDS.fullmatch(value[0])
            and is_secret(value[0])
        ):
            return [value[0], REDACTED]  # a header, say
        return [redacted(part) for part in value]
    return redacted_text(value) if isinstance(value, str) else value


def redacted_text(text: str) -> str:
    """Without the password of a URL, a token of a well-known form, or the value in `secret=...`."""
    text = _TOKEN.sub(REDACTED, _LOGIN.sub(f"\\1{REDACTED}@", text))
    text = _IN_QUERY.sub(f"\\1{REDACTED}", text)
    pieces, end = [], 0
    for name in _NAMED.finditer(text):
        # "InvalidToken: it has expired" names an error.
        is_error = name[0].endswith(": ") and _CLASS.fullmatch(name[1])
        if (
            name.start() >= end
            and is_secret(name[1])
            and not is_error
            and (value := _VALUE.match(text, name.end()))
        ):
            pieces += [text[end : name.end()], REDACTED]
            end = value.end()
    return "".join([*pieces, text[end:]])
