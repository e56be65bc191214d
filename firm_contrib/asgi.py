"""For FastAPI and Starlette: a lifespan, the audit log's middleware, and server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from firm_audit import AuditLog
from firm_channel import Channel, EventStream
from firm_contrib.packages import FIXTURE, checked
from firm_contrib.web import request_scope
from firm_core.errors import ConfigurationError
from firm_core.events import check_callback
from firm_queue import Queue

Lifespan = Callable[[Any], AbstractAsyncContextManager[None]]


def lifespan(
    *objects: object, workers: bool | Mapping[str, object] = False, migrate: bool = False
) -> Lifespan:
    """Closes these objects at shutdown. With `workers`, each `Queue` runs its jobs here till then.

    `workers` may hold settings. Async jobs run on the application's own event loop.
    """
    sources = checked(objects, "lifespan")
    queues = [one for one in sources if isinstance(one, Queue)] if workers is not False else []
    if workers is not False and not queues:
        raise ConfigurationError("workers= needs a Queue among the objects.")

    @asynccontextmanager
    async def run(app: object = None) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for source in sources:
                stack.push_async_callback(asyncio.to_thread, source.close)
                if migrate:
                    await source.amigrate()
            settings = workers if isinstance(workers, Mapping) else {}
            for queue in queues:
                if queue._database.connector.source != FIXTURE:  # whose test runs the jobs itself
                    await stack.enter_async_context(queue.running(**settings))
            yield

    return run


def signed_in_user(request: HTTPConnection) -> object:
    """`request.state.user`, or else what Starlette's `AuthenticationMiddleware` has found."""
    user: Any = getattr(request.state, "user", None) or request.scope.get("user")
    if not getattr(user, "is_authenticated", True):
        return None
    is_named_only = hasattr(user, "display_name") and not hasattr(user, "id")
    return ("User", user.display_name) if is_named_only else user


class AuditContext:
    """Middleware. Each event of a request gets its actor, its id and the client's address.

    `actor` is asked at each event, so it sees a user whom a dependency has found since.
    """

    def __init__(
        self,
        app: ASGIApp,
        audit: AuditLog,
        actor: Callable[[HTTPConnection], object] = signed_in_user,
    ) -> None:
        check_callback("actor", actor, "request")
        self._app = app
        self._audit = audit
        self._actor = actor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        scope.setdefault("state", {})  # now, as a later middleware may copy the scope
        origin = request.headers.get("x-request-id"), request.client and request.client.host
        with request_scope(self._audit, lambda: self._actor(request), *origin):
            return await self._app(scope, receive, send)


class EventResponse(Response):
    """Server-sent events, with the arguments of `EventStream`. Return it from an endpoint."""

    media_type = "text/event-stream"

    def __init__(self, channel: Channel, *names: Any, **options: Any) -> None:
        self._stream = EventStream(channel, *names, **options)
        self.status_code, self.background, self.raw_headers = 200, None, []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_our_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] += self.raw_headers
            await send(message)

        await self._stream.asgi(scope, receive, with_our_headers)
        if self.background:
            await self.background()
