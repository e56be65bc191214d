"""One shared secret, given in a form, as a bearer token, or as HTTP Basic's password."""

import base64
import hashlib
import hmac
import re
import time
from collections import OrderedDict

from firm_dashboard.settings import checked_password

SESSION = 12 * 3600

_TRIES, _TRIES_PER, _MOST_CLIENTS = 10, 60, 10_000
_NAME = "operator"


class TooManyTries(Exception):
    pass


class Password:
    """A session is signed with it, so it holds in every process, and ends when it changes."""

    def __init__(self, secret: str) -> None:
        self._secret = _as_bytes(checked_password("The dashboard's password", secret))
        # Slow on purpose: a stolen cookie must not be a quick way to guess the password.
        self._key = hashlib.pbkdf2_hmac("sha256", self._secret, b"firm_dashboard", 200_000)
        self._misses: OrderedDict[str, tuple[float, int]] = OrderedDict()

    def __repr__(self) -> str:
        return "Password(...)"

    def who(self, client: str, cookie: str, authorization: str) -> str | None:
        found = re.fullmatch(r"([0-9]{1,12})\.([0-9a-f]{64})", cookie)
        is_current = found is not None and int(found[1]) > time.time()
        if found and is_current and hmac.compare_digest(found[2], self._signed(found[1])):
            return _NAME
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() == "bearer":
            return _NAME if self.opens(client, given) else None
        if scheme.lower() == "basic":
            try:
                name, _, given = base64.b64decode(given).decode().partition(":")
            except ValueError:
                return None
            return (name[:100].strip() or _NAME) if self.opens(client, given) else None
        return None

    def opens(self, client: str, given: str) -> bool:
        """Raises `TooManyTries` while this client has been guessing."""
        now = time.monotonic()
        until, misses = self._misses.get(client, (0, 0))
        if until < now:
            until, misses = now + _TRIES_PER, 0
        if misses >= _TRIES:
            raise TooManyTries
        if hmac.compare_digest(_as_bytes(given.strip()), self._secret):
            return True
        self._misses[client] = (until, misses + 1)
        if len(self._misses) > _MOST_CLIENTS:
            self._misses.popitem(last=False)
        return False

    def session(self) -> str:
        until = str(int(time.time()) + SESSION)
        return f"{until}.{self._signed(until)}"

    def _signed(self, until: str) -> str:
        return hmac.digest(self._key, until.encode(), "sha256").hex()


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
