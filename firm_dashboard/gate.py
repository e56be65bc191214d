"""What every request goes through: who it is from, whether it may, and its answer's headers."""

import hmac
import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from firm_core.errors import DatabaseError, FirmError
from firm_dashboard.assets import ASSETS
from firm_dashboard.pages import PAGES
from firm_dashboard.password import SESSION, Password, TooManyTries
from firm_dashboard.rendering import TEMPLATES
from firm_dashboard.site import Site
from firm_dashboard.visit import CSRF, Page, Refusal, Visit

_LARGEST_FORM = 64_000
_SESSION = "firm_session"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-robots-tag": "noindex",
}
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]

_log = logging.getLogger("firm.dashboard")


def application(site: Site, auth: Password | Callable[[Request], Any]) -> Starlette:
    gate = _Gate(site, auth)
    for name in TEMPLATES.list_templates():  # now, so that no first visit waits for it
        TEMPLATES.get_template(name)
    pages = [page for page in PAGES if site.has(page.package)]
    routes = [Route(one.path, partial(gate.serve, one), methods=[one.method]) for one in pages]
    anything_else = Route("/{path:path}", partial(gate.serve, _MISSING), methods=_METHODS)
    return Starlette(routes=[Route("/static/{name}", _asset), *routes, anything_else])


class _Gate:
    def __init__(self, site: Site, auth: Password | Callable[[Request], Any]) -> None:
        self._site = site
        self._auth = auth

    async def serve(self, page: Page, request: Request) -> Response:
        visit = Visit(self._site, request, has_login=isinstance(self._auth, Password))
        try:
            if request.method not in ("GET", "HEAD"):
                visit.form = await _form(request)
            response = await self._admit(visit) or await run_in_threadpool(_answer, page, visit)
        except Refusal as refusal:
            response = visit.trouble(*refusal.args)
        except TooManyTries:
            response = visit.trouble(429, "Too many wrong passwords. Wait a minute.")
        response.headers.update({**_HEADERS, "cache-control": "no-store"})
        return response

    async def _admit(self, visit: Visit) -> Response | None:
        """None if the visit may go on."""
        if isinstance(self._auth, Password):
            return _by_password(self._auth, visit)
        who = await run_in_threadpool(self._auth, visit.request)
        who = await who if inspect.isawaitable(who) else who
        # Anything else that is true, such as an anonymous user's object, must not open the door.
        if not (who is True or (isinstance(who, str) and who)):
            if who:
                _log.error("auth must return a name, True, False or None, not %s", type(who))
            raise Refusal(403, "You are not allowed in here. Sign in to the application first.")
        visit.who = "operator" if who is True else who
        return None


def _by_password(password: Password, visit: Visit) -> Response | None:
    request = visit.request
    client = request.client.host if request.client else ""
    given = request.query_params.get("token")
    if "password" in visit.form or "sign_out" in visit.form:
        _check_origin(visit)
        given = visit.field("password")
    if "sign_out" in visit.form or (given is not None and password.opens(client, given)):
        response = visit.redirect(visit.back or "/")
        is_out = "sign_out" in visit.form
        visit.remember(response, _SESSION, "" if is_out else password.session(), SESSION)
        return response
    cookie, header = request.cookies.get(_SESSION, ""), request.headers.get("authorization", "")
    if who := password.who(client, cookie, header):
        visit.who = who
        return None
    response = visit.render("login", 401, is_wrong=given is not None)
    response.headers["www-authenticate"] = "Bearer"
    return response


def _answer(page: Page, visit: Visit) -> Response:
    if page.method == "POST":
        _check_origin(visit)
        if page.changes and visit.site.read_only:
            raise Refusal(403, "This dashboard is read-only.")
    try:
        return page.answer(visit)
    except FirmError as error:  # ours hold no secret, and say what to do
        status = 503 if isinstance(error, DatabaseError) else 400
        raise Refusal(404 if isinstance(error, LookupError) else status, str(error)) from None


def _check_origin(visit: Visit) -> None:
    """The token must match its cookie. A sibling site could plant that, so the browser is asked."""
    cookie = visit.request.cookies.get(CSRF, "").encode(errors="replace")
    is_same = hmac.compare_digest(cookie, (visit.field("csrf") or "").encode(errors="replace"))
    source = visit.request.headers.get("sec-fetch-site")
    origin = visit.request.headers.get("origin", "").partition("://")[2]
    hosts = [visit.request.headers.get(name) for name in ("host", "x-forwarded-host")]
    is_ours = (
        source == "same-origin"
        if source
        else "origin" not in visit.request.headers or origin in hosts
    )
    if not (cookie and is_same and is_ours):
        raise Refusal(
            403, "That did not come from a page of this dashboard. Reload, and try again."
        )


async def _form(request: Request) -> FormData:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _LARGEST_FORM:
            raise Refusal(413, "That form is too large.")
    return FormData([*parse_qsl(body.decode(errors="replace"))])


async def _asset(request: Request) -> Response:
    """They hold no data, and the page that asks for the password needs them."""
    if not (asset := ASSETS.get(request.path_params["name"])):
        return Response(status_code=404, headers=_HEADERS)
    headers = {**_HEADERS, "cache-control": "max-age=31536000, immutable"}
    return Response(asset.body, media_type=asset.kind, headers=headers)


def _missing(visit: Visit) -> Response:
    raise Refusal(404, "There is no such page.")


_MISSING = Page("GET", "", _missing)
