"""A request as it is checked and stored, and the little of it that may be shown."""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any, TypedDict
from urllib.parse import unquote, urlencode
from uuid import UUID

import msgspec
lazy import httpx

from firm_core import codec
from firm_core.annotations import measure
from firm_core.errors import MissingExtra
from firm_queue.outbox.errors import BadRequest

BODY_LIMIT = 2**20

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_LONGEST_URL = 8000
_LONGEST_HEADERS = 32_000
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_OURS = ("content-length", "transfer-encoding", "connection", "host", "upgrade", "expect")
#: A part of a path that is shown: a word, a version or a number. Many webhooks' paths are secret.
_HARMLESS = re.compile(r"([a-z]{1,14}([._-][a-z]{1,14})?\d?)?|\d{1,12}")

Pairs = Mapping[str, Any] | Iterable[tuple[str, Any]]


class Parts(TypedDict, total=False):
    #: The body, as one of these three.
    json: Any
    form: Pairs | None
    body: bytes | str | None
    headers: Mapping[str, str] | None
    query: Pairs | None


class Request(msgspec.Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes
    #: The options of its outbox that a worker must have too, so that it never goes out without.
    needs: list[str] = []

    @property
    def shown_url(self) -> str:
        url = library().URL(self.url)
        path = url.raw_path.decode().partition("?")[0].split("/")
        masked = "/".join(part if _HARMLESS.fullmatch(part) else "***" for part in path)
        return f"{origin_of(url)}{masked}{'?***' * bool(url.query)}"


def library() -> Any:
    try:
        import httpx
    except ImportError:
        raise MissingExtra("The outbox", "http") from None
    return httpx


def origin_of(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def build(method: object, url: object, parts: Parts, needs: list[str]) -> tuple[Request, str]:
    """The request, and its host."""
    if (verb := str(getattr(method, "value", method)).upper()) not in _METHODS:
        raise BadRequest(f"The method comes first, and is one of {', '.join(_METHODS)}.")
    target = _url(url, parts.get("query"))
    body, kind = _body(parts)
    headers = {"content-type": kind} if kind else {}
    if target.userinfo:
        login = f"{target.username}:{target.password}".encode()
        headers["authorization"] = f"Basic {base64.b64encode(login).decode()}"
    headers |= checked_headers(parts.get("headers") or {})
    plain = target.copy_with(username=None, password=None, fragment=None)
    return Request(verb, str(plain), headers, body, needs), target.raw_host.decode()


def checked_headers(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise BadRequest(f"Headers are a dict of names and values, not {type(given).__name__}.")
    headers = {}
    for name, value in given.items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise BadRequest("A header's name has only letters, digits and signs such as -.")
        if name.lower() in _OURS:
            raise BadRequest(f"The header {name} belongs to the connection. Leave it out.")
        text = str(value).strip() if isinstance(value, str | int | UUID) else None
        if text is None or not _HEADER_VALUE.fullmatch(text):
            raise BadRequest(f"The value of the header {name:.60} must be ASCII text on one line.")
        headers[name.lower()] = text
    if sum(map(len, (*headers, *headers.values()))) > _LONGEST_HEADERS:
        raise BadRequest(f"The headers pass the limit of {_LONGEST_HEADERS:,} characters.")
    return headers


def scrubbed(text: str, url: str, headers: Mapping[str, str]) -> str:
    """The receiver's text, without whatever it repeats of the request."""
    sent = " ".join([url.partition("//")[2].partition("/")[2], *headers.values()])
    words = {*re.split(r"[\s/?&=;,]+", f"{sent} {unquote(sent)}")}
    for word in sorted((one for one in words if len(one) >= 6), key=len, reverse=True):
        text = text.replace(word, "***")
    return text


def _url(given: object, query: Pairs | None) -> httpx.URL:
    if len(text := str(given).strip()) > _LONGEST_URL:
        raise BadRequest(f"The URL passes the limit of {_LONGEST_URL:,} characters.")
    try:
        url: httpx.URL = library().URL(text)
        is_sound = url.scheme in ("http", "https") and 0 <= (url.port or 0) < 2**16
        host = url.raw_host.decode()
        is_sound &= bool(re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|.*:.*", host)) and bool(
            url.host
        )
    except library().InvalidURL, ValueError:  # their messages quote it
        is_sound = False
    if not is_sound:
        raise BadRequest("The URL must start with https:// or http://, then a valid host and port.")
    if not (more := _encoded("query", query or {})):
        return url
    if len(text) + len(more) > _LONGEST_URL:
        raise BadRequest(
            f"With its query, the URL passes the limit of {_LONGEST_URL:,} characters."
        )
    return url.copy_with(query=b"&".join(filter(None, [url.query, more])))


def _body(parts: Parts) -> tuple[bytes, str | None]:
    given = {name: one for name, one in parts.items() if one is not None}
    if len(given.keys() & {"json", "form", "body"}) > 1:
        raise BadRequest("Give only one of json=, form= and body=.")
    body: Any = given.get("body", b"")
    kind = None
    try:
        if "json" in given:
            measure(given["json"], BODY_LIMIT)
            options: dict[str, Any] = {"allow_nan": False, "ensure_ascii": False, "default": _plain}
            body, kind = (
                json.dumps(given["json"], separators=(",", ":"), **options),
                "application/json",
            )
        elif "form" in given:
            body, kind = _encoded("form", given["form"]), "application/x-www-form-urlencoded"
        if isinstance(body, str):
            body, kind = body.encode(), kind or "text/plain; charset=utf-8"
    except BadRequest:
        raise
    except codec.Refusal as refusal:
        raise BadRequest(f"The body cannot be sent: {refusal.reason}.") from None
    except (TypeError, ValueError) as error:
        raise BadRequest(f"The body cannot be sent: {getattr(error, 'reason', error)}.") from None
    if not isinstance(body, bytes | bytearray):
        raise BadRequest(f"body is bytes or text, not {type(body).__name__}. For data, use json=.")
    if len(body) > BODY_LIMIT:
        raise BadRequest(f"The body passes the limit of {BODY_LIMIT:,} bytes.")
    return bytes(body), kind


def _encoded(what: str, given: Any) -> bytes:
    """A list repeats its name, and None leaves it out."""
    pairs, name = [], None
    try:
        for name, value in given.items() if isinstance(given, Mapping) else given:
            listed = value if isinstance(value, list | tuple) else [value]
            pairs += [(name, _text(one)) for one in listed if one is not None]
        return urlencode(pairs).encode()
    except TypeError, ValueError:
        culprit = "" if name is None else f", and {name!r:.60} is not"
        raise BadRequest(
            f"{what} is a dict of text, numbers, or lists of those{culprit}."
        ) from None


def _plain(value: object) -> object:
    return value.value if isinstance(value, Enum) else _text(value)


def _text(value: object) -> str:
    if isinstance(value, Enum):
        return _text(value.value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float | Decimal | UUID):
        return str(value)
    raise TypeError(f"{type(value).__name__} is not JSON, a date, a Decimal or a UUID")
