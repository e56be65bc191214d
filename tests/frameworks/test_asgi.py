import asyncio
from contextlib import closing

import httpx
import pytest
from starlette.applications import Starlette
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.responses import Response
from starlette.routing import Route

from firm_audit import AuditLog
from firm_contrib.asgi import AuditContext, lifespan
from firm_core.errors import ConfigurationError
from firm_queue import Queue


class ByHeader(AuthenticationBackend):
    async def authenticate(self, conn):
        if name := conn.headers.get("user"):
            return AuthCredentials(), SimpleUser(name)
        return None


@pytest.mark.only("sqlite")
def test_requests_that_overlap_each_have_their_own_user_and_id(url):
    def on_a_thread(request):
        audit.record("seen", data=request.headers.get("user"))
        return Response()

    async def on_the_loop(request):
        await asyncio.sleep(0.01)
        await audit.arecord("seen", data=request.headers.get("user"))
        return Response()

    async def visit():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            await asyncio.gather(
                *(
                    client.get(path, headers={"user": name, "x-request-id": "<not an id>"})
                    for path in ("/sync", "/async")
                    for name in ("ann", "bob", "")
                )
            )

    with closing(AuditLog(url)) as audit:
        middleware = [
            Middleware(AuditContext, audit),
            Middleware(AuthenticationMiddleware, ByHeader()),
        ]
        routes = [Route("/sync", on_a_thread), Route("/async", on_the_loop)]
        app = Starlette(routes=routes, middleware=middleware)
        asyncio.run(visit())
        events = audit.history()

    assert len({event.correlation_id for event in events}) == 6
    assert [e.actor for e in events] == [("User", e.data) if e.data else None for e in events]


def test_a_lifespan_runs_workers_only_when_asked_and_on_its_own_loop(url):
    queue = Queue(url)

    @queue.job
    async def where():
        return id(asyncio.get_running_loop())

    async def serve():
        async with lifespan(queue, migrate=True)(None):
            job = await where.aenqueue()
            assert await queue.aworkers() == []
        async with lifespan(queue, workers={"threads": 1})(None):
            assert await job.aresult(timeout=20) == id(asyncio.get_running_loop())

    asyncio.run(serve())
    assert queue.workers() == []
    queue.close()


def test_a_lifespan_refuses_what_it_cannot_run():
    with pytest.raises(ConfigurationError, match="Give lifespan your Queue"):
        lifespan("shop:queue")
    with pytest.raises(ConfigurationError, match="needs a Queue"):
        lifespan(AuditLog(), workers=True)
