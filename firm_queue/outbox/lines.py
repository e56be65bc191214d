"""Connections to receivers. Each is made to an address that has been checked, never to a name.

They are httpx's transports, without its client: so there is no redirect, no cookie jar shared
between customers, no proxy or netrc from the environment, and no URL in a log line.
"""

import asyncio
import socket
import ssl
from collections import OrderedDict
from contextlib import aclosing, suppress
from ipaddress import ip_address
from time import monotonic
from typing import NamedTuple

import httpx

from firm_queue.model.entry import Response
from firm_queue.outbox.destinations import Destinations, refusal
from firm_queue.outbox.errors import DeliveryRefused
from firm_queue.outbox.request import origin_of

_MOST_IDLE = 100
#: After this long a line is not used again, so that the name is looked up anew.
_LIFETIME = 60
_LONGEST_CONNECT = 10


class _Line(NamedTuple):
    #: It holds one connection. One pool for all would cost each request a look at every other.
    transport: httpx.AsyncHTTPTransport
    address: str
    made_at: float


class Lines:
    """For one event loop."""

    def __init__(self, destinations: Destinations, tls: ssl.SSLContext) -> None:
        self._destinations = destinations
        self._tls = tls
        #: By origin, least recently used first.
        self._idle: OrderedDict[str, list[_Line]] = OrderedDict()
        self._idle_count = 0

    async def send(
        self, request: httpx.Request, timeout: float, limit: int
    ) -> tuple[Response, str]:
        """The response and its reason phrase. `timeout` covers all of it, however it trickles."""
        deadline, origin = asyncio.get_running_loop().time() + timeout, origin_of(request.url)
        async with asyncio.timeout_at(deadline):
            line, answer = await self._start(request, origin, timeout)
        body, is_cut = bytearray(), True
        try:
            # The status has decided. A body that does not come is no reason to send it again.
            with suppress(TimeoutError, httpx.TransportError):
                async with asyncio.timeout_at(deadline), aclosing(answer):
                    async for piece in answer.aiter_raw():
                        body += piece
                        if len(body) > limit:
                            break
                    else:
                        is_cut = False
        finally:
            await (line.transport.aclose() if is_cut else self._keep(origin, line))
        response = Response(answer.status_code, dict(answer.headers), bytes(body[:limit]), is_cut)
        return response, answer.reason_phrase

    async def close(self) -> None:
        idle, self._idle, self._idle_count = self._idle, OrderedDict(), 0
        for lines in idle.values():
            for line in lines:
                await line.transport.aclose()

    async def _start(
        self, request: httpx.Request, origin: str, timeout: float
    ) -> tuple[_Line, httpx.Response]:
        while origin in self._idle:
            if (line := self._take(origin)).made_at > monotonic() - _LIFETIME:
                with suppress(httpx.ConnectError, httpx.ConnectTimeout):  # nothing was sent
                    return line, await _over(line, request, timeout / 2)
            await line.transport.aclose()
        *earlier, last = addresses = await self._addresses(request.url)
        patience = max(timeout / len(addresses), min(timeout / 2, 3))
        for address in earlier:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return (line := self._new(address)), await _over(line, request, patience)
        return (line := self._new(last)), await _over(line, request, timeout)

    async def _addresses(self, url: httpx.URL) -> list[str]:
        host = url.raw_host.decode()
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = dict.fromkeys(str(entry[4][0]) for entry in found)
        if allowed := [
            one for one in addresses if self._destinations.allows(host, ip_address(one))
        ]:
            return allowed
        raise DeliveryRefused(refusal(host))

    def _new(self, address: str) -> _Line:
        return _Line(httpx.AsyncHTTPTransport(verify=self._tls), address, monotonic())

    def _take(self, origin: str) -> _Line:
        line = self._idle[origin].pop()
        self._idle_count -= 1
        if not self._idle[origin]:
            del self._idle[origin]
        return line

    async def _keep(self, origin: str, line: _Line) -> None:
        self._idle.setdefault(origin, []).append(line)
        self._idle.move_to_end(origin)
        self._idle_count += 1
        if self._idle_count > _MOST_IDLE:
            await self._take(next(iter(self._idle))).transport.aclose()


async def _over(line: _Line, request: httpx.Request, to_connect: float) -> httpx.Response:
    """The Host header, and the name that the certificate must have, stay those of the URL."""
    pinned = httpx.Request(
        request.method,
        request.url.copy_with(host=line.address),
        headers=request.headers,
        stream=request.stream,
        extensions={
            "sni_hostname": request.url.raw_host.decode().rstrip("."),
            "timeout": {"connect": min(to_connect, _LONGEST_CONNECT)},
        },
    )
    try:
        return await line.transport.handle_async_request(pinned)
    except BaseException:
        await line.transport.aclose()
        raise
