"""One attempt at one request: what goes with it, and what the answer means."""

import asyncio
import inspect
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from firm_core.text import printable
from firm_queue.model.entry import Attempt, Entry, Response
from firm_queue.outbox import signing
from firm_queue.outbox.destinations import Destinations
from firm_queue.outbox.errors import DeliveryFailed, DeliveryRefused
from firm_queue.outbox.request import Request, checked_headers, library, origin_of, scrubbed
lazy from firm_queue.outbox.lines import Lines

#: An alias, because a dataclass evaluates its annotations, and `Lines` needs the `http` extra.
type _ByLoop = dict[asyncio.AbstractEventLoop, Lines]

_LONGEST_RETRY_AFTER = 86400
_LONGEST_REASON = 200
_DEFAULT_HEADERS = {"user-agent": "firm-outbox", "accept": "*/*", "accept-encoding": "identity"}


@dataclass
class Courier:
    destinations: Destinations
    timeout: float
    response_limit: int
    #: Keys, or a function of an entry that gives its secrets.
    secret: list[bytes] | Callable[[Entry], Any] | None = field(repr=False)
    credentials: Callable[[Entry], Any] | None
    tls: ssl.SSLContext | None
    _lines: _ByLoop = field(default_factory=dict)

    @property
    def provides(self) -> list[str]:
        return [name for name in ("secret", "credentials") if getattr(self, name)]

    async def attempt(
        self, entry: Entry, request: Request
    ) -> tuple[Attempt, Response | None, DeliveryFailed | None]:
        httpx, headers = library(), await self._headers(entry, request)
        outgoing = httpx.Request(request.method, request.url, headers=headers, content=request.body)
        at, began, response, kind = datetime.now(UTC), time.monotonic(), None, DeliveryFailed
        try:
            lines = self._lines_here()
            response, reason = await lines.send(outgoing, self.timeout, self.response_limit)
            reason = reason or httpx.codes.get_reason_phrase(response.status)
            reason = scrubbed(reason, request.url, headers)
        except DeliveryRefused as refusal:
            reason, kind = str(refusal), DeliveryRefused
        except TimeoutError, httpx.TimeoutException:
            reason = f"No answer within {self.timeout:g} s"
        except (OSError, httpx.TransportError) as error:
            reason = _trouble(error)
        reason, status = printable(reason[:_LONGEST_REASON]), response.status if response else None
        attempt = Attempt(at, status, reason, round(time.monotonic() - began, 6))
        news = (
            f"{request.method} to {origin_of(outgoing.url)}: {f'{status} ' * bool(status)}{reason}"
        )
        return attempt, response, _verdict(response, news) if response else kind(news)

    async def close(self) -> None:
        """The connections of this event loop."""
        if lines := self._lines.pop(asyncio.get_running_loop(), None):
            await lines.close()

    def _lines_here(self) -> Lines:
        self.tls = self.tls or library().create_ssl_context()
        assert self.tls
        if (loop := asyncio.get_running_loop()) not in self._lines:
            self._lines[loop] = Lines(self.destinations, self.tls)
        return self._lines[loop]

    async def _headers(self, entry: Entry, request: Request) -> dict[str, str]:
        if missing := [name for name in request.needs if name not in self.provides]:
            raise DeliveryFailed(
                f"It was added to an Outbox with {missing[0]}=, and this worker's has none. "
                "Make the Outbox in a module that the workers import."
            )
        headers = _DEFAULT_HEADERS | {"idempotency-key": entry.id} | request.headers
        if self.credentials:
            headers |= checked_headers(await _ask(self.credentials, entry) or {})
        keys = self.secret
        if callable(keys):
            secrets = await _ask(keys, entry)
            keys = None if secrets is None else signing.keys_of(secrets)
        if keys:
            headers |= signing.headers(keys, entry.id, int(time.time()), request.body)
        return headers


async def _ask(function: Callable[[Entry], Any], entry: Entry) -> Any:
    """A plain function may well read the database, so it gets a thread."""
    is_async = inspect.iscoroutinefunction(function)
    answer = function(entry) if is_async else await asyncio.to_thread(function, entry)
    return await answer if inspect.isawaitable(answer) else answer


def _verdict(response: Response, news: str) -> DeliveryFailed | None:
    if 200 <= response.status < 300:
        return None
    if response.status in (408, 429) or response.status >= 500:
        return DeliveryFailed(news, retry_after(response.headers, datetime.now(UTC)))
    return DeliveryRefused(news + ". Redirects are not followed" * (response.status < 400))


def retry_after(headers: Mapping[str, str], now: datetime) -> float | None:
    value = headers.get("retry-after", "").strip()
    try:
        wait = float(value) if value[:1].isdigit() and " " not in value else _until(value, now)
    except ValueError, OverflowError:
        return None
    return min(max(wait, 0), _LONGEST_RETRY_AFTER)


def _until(date: str, now: datetime) -> float:
    when = parsedate_to_datetime(date)
    return (when.replace(tzinfo=when.tzinfo or UTC) - now).total_seconds()


def _trouble(error: BaseException) -> str:
    """Only the system's own words: the HTTP parser's quote what was sent or received."""
    root = error
    while not getattr(root, "errno", None) and (inner := root.__cause__ or root.__context__):
        root = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner
    if isinstance(root, socket.gaierror):
        return f"The name was not found: {root.strerror}"
    if isinstance(root, OSError):
        return f"The connection failed: {type(root).__name__}: {root.strerror or 'no reason given'}"
    return f"The connection ended without a valid answer ({type(error).__name__})"
