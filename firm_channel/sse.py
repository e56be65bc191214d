"""Server-sent events, for a browser's `EventSource`, which resumes where it broke off."""

import asyncio
import json
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from typing import Any

import msgspec

from firm_channel.channel import Channel, Names
from firm_channel.errors import MissedMessages, Unsubscribed
from firm_channel.model.message import Message, checked_position
from firm_channel.model.names import Interest
from firm_channel.subscription import Subscription
from firm_core.errors import DatabaseUnavailable
from firm_core.quantities import Duration, interval

_RETRY = b"retry: 1000\n\n"
_UNKNOWN_POSITION = 2**62


class EventStream:
    """One response. Make it after your own code has decided what this client may hear.

    A client can ask for any message that is still kept, but for none up to `after`. After
    `lifetime` the response ends and the browser asks again, so your decision is made anew.
    """

    headers: Mapping[str, str] = frozendict(
        {
            "content-type": "text/event-stream",
            "cache-control": "no-store, no-transform",
            "x-accel-buffering": "no",  # for nginx
        }
    )

    def __init__(
        self,
        channel: Channel,
        *names: Names,
        prefix: str | None = None,
        after: int | None = None,
        keep_alive: Duration = 15,
        lifetime: Duration = 300,
    ) -> None:
        Interest.of(names, prefix)  # a mistake is raised now, before a response has begun
        self._channel = channel
        self._names = names
        self._prefix = prefix
        self._after = checked_position(after)
        self._keep_alive = interval("keep_alive", keep_alive)
        self._lifetime = interval("lifetime", lifetime)

    def body(self, last_event_id: str | None) -> Generator[bytes]:
        """The response's body, given the request's `Last-Event-ID` header."""
        response = _Response(self, last_event_id)
        while response.goes_on:
            with response, self._channel.subscribe(*self._names, **response.options) as messages:
                yield response.opening(messages)
                while wait := response.wait:
                    try:
                        yield _event(messages.get(wait))
                    except TimeoutError:
                        yield _keep_alive(messages)
        yield _RETRY

    async def abody(self, last_event_id: str | None) -> AsyncGenerator[bytes]:
        """`body`, without blocking the event loop."""
        response = _Response(self, last_event_id)
        while response.goes_on:
            with (
                response,
                await self._channel.asubscribe(*self._names, **response.options) as messages,
            ):
                yield response.opening(messages)
                while wait := response.wait:
                    try:
                        yield _event(await messages.aget(wait))
                    except TimeoutError:
                        yield _keep_alive(messages)
        yield _RETRY

    def wsgi(
        self, environ: Mapping[str, Any], start_response: Callable[..., object]
    ) -> Iterable[bytes]:
        """The whole response, as a WSGI application."""
        start_response("200 OK", list(self.headers.items()))
        is_head = environ.get("REQUEST_METHOD") == "HEAD"
        return [] if is_head else self.body(environ.get("HTTP_LAST_EVENT_ID"))

    async def asgi(
        self,
        scope: Mapping[str, Any],
        receive: Callable[[], Awaitable[Mapping[str, Any]]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        """The whole response, as an ASGI application."""
        last_event_id = dict(scope["headers"]).get(b"last-event-id", b"").decode("latin-1")
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]

        async def respond() -> None:
            async with aclosing(self.abody(last_event_id)) as body:
                chunk = await anext(body)  # first, so that it is subscribed when the client hears
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                while chunk and scope.get("method") != "HEAD":
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    chunk = await anext(body, b"")
            await send({"type": "http.response.body"})

        async def until_gone() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        tasks = [asyncio.create_task(respond()), asyncio.create_task(until_gone())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


class _Response:
    """Where a response stands. As a context, it decides what follows when a subscription ends."""

    def __init__(self, stream: EventStream, last_event_id: str | None) -> None:
        after, self._has_missed = stream._after, False
        if last_event_id:
            is_ours = re.fullmatch(r"[0-9]{1,18}", last_event_id)
            last = int(last_event_id) if is_ours else _UNKNOWN_POSITION
            after = max(last, after or 0)
            self._has_missed = last < after
        self.options: Any = {"prefix": stream._prefix, "after": after}
        self.goes_on = True
        self._stream = stream
        self._until = time.monotonic() + stream._lifetime

    @property
    def wait(self) -> float:
        return max(0, min(self._stream._keep_alive, self._until - time.monotonic()))

    def opening(self, messages: Subscription) -> bytes:
        """It has an id, so that a client resumes from here even if no message has come."""
        event = b"event: missed\ndata: {}\n" if self._has_missed else b""
        return _RETRY + b"%sid: %d\n\n" % (event, messages.position)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        self.goes_on = self._has_missed = isinstance(error, MissedMessages)
        self.options["after"] = None
        if isinstance(error, DatabaseUnavailable):  # a browser gives up on an error status
            events = self._stream._channel._events
            events.error("An event stream could not start", error, then_quiet=30)
        return isinstance(error, MissedMessages | Unsubscribed | DatabaseUnavailable)


def _event(message: Message) -> bytes:
    data = {"channel": message.channel, "payload": msgspec.to_builtins(message.payload)}
    # ASCII on one line, so no name or payload can end the event or add a field.
    return b"id: %d\ndata: %s\n\n" % (message.position, json.dumps(data).encode())


def _keep_alive(messages: Subscription) -> bytes:
    """Its id moves a quiet channel's client on, ahead of the trimmer."""
    return b": keep-alive\nid: %d\n\n" % messages.position
