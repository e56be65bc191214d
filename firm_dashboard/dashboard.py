"""The one object that an application mounts."""

import io
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

lazy from a2wsgi import ASGIMiddleware
lazy from starlette.requests import Request

from firm_core import forking
from firm_core.errors import ConfigurationError, MissingExtra
from firm_core.events import check_callback
from firm_core.text import refusing_unknown_options
from firm_dashboard.password import Password
from firm_dashboard.site import Site
lazy from firm_dashboard.gate import application

#: More than any form that is accepted.
_MOST_READ = 100_000


@refusing_unknown_options
class Dashboard:
    """An ASGI application, with `wsgi` beside it. It shows the objects that it is given.

    `auth` is a `Password`, or a plain or async function of the Starlette request that returns the
    operator's name or True, and None or False for anybody else.
    """

    def __init__(
        self,
        *shown: object,
        auth: Password | Callable[[Request], Any] | None = None,
        read_only: bool = False,
        record_actions: bool = False,
    ) -> None:
        if not all(map(find_spec, ("starlette", "jinja2", "a2wsgi"))):
            raise MissingExtra("The dashboard", "dashboard")

        if not (isinstance(auth, Password) or callable(auth)):
            raise ConfigurationError(
                "The dashboard shows your data and changes jobs, so it needs auth=: "
                "Password(secret), or a function of the request that returns who it is from."
            )
        if callable(auth):
            check_callback("auth", auth, "request")
        self._app = application(Site(shown, read_only, record_actions), auth)
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._bridge: Any = None  # it has a thread, which no fork inherits

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and scope["path"] == scope.get("root_path", ""):
            scope = {**scope, "path": scope["path"] + "/"}
        await self._app(scope, receive, send)

    def wsgi(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        self._bridge = self._bridge or ASGIMiddleware(self)
        stated = environ.get("CONTENT_LENGTH") or ""
        length = min(int(stated), _MOST_READ) if stated.isdecimal() else 0
        # The bridge would wait for ever for the rest of a body that is cut short.
        if len(form := environ["wsgi.input"].read(length)) < length:
            start_response("400 Bad Request", [("Content-Type", "text/plain")])
            return [b"The form was cut short."]
        environ = {**environ, "wsgi.input": io.BytesIO(form), "CONTENT_LENGTH": str(len(form))}
        body: Iterable[bytes] = self._bridge(environ, start_response)
        return body
