"""One request, as a page sees it."""

import re
import secrets
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from functools import cached_property
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from firm_dashboard.rendering import TEMPLATES
from firm_dashboard.site import Site

CSRF = "firm_csrf"
PAGE_SIZE = 50
#: With this many jobs in a state, some answers take longer than a page may.
MANY = 20_000

_NEWS = "firm_news"
_PATIENCE = 0.08
_CONSTANTS = {"page_size": PAGE_SIZE, "many": MANY}


class Refusal(Exception):
    """Its arguments are an HTTP status and a sentence."""


class Page(NamedTuple):
    method: str
    path: str
    answer: Callable[[Visit], Response]
    package: str | None = None
    #: For a POST: whether a read-only dashboard refuses it.
    changes: bool = True


class Visit:
    def __init__(self, site: Site, request: Request, *, has_login: bool) -> None:
        self.site = site
        self.request = request
        self.has_login = has_login
        self.who: str | None = None
        self.form = FormData()
        #: Whether the page lacks something that is on its way.
        self.is_pending = False
        self._root = request.scope.get("root_path", "").rstrip("/")
        self._deadline = monotonic() + _PATIENCE

    # What was asked

    @property
    def path(self) -> str:
        return str(self.request.scope["path"]).removeprefix(self._root) or "/"

    @property
    def here(self) -> str:
        query = [pair for pair in self.request.query_params.multi_items() if pair[0] != "token"]
        return quote(self.path) + (f"?{urlencode(query)}" if query else "")

    @property
    def back(self) -> str | None:
        """Where a form came from, if that is in this dashboard."""
        path = self.field("back") or ""
        return path if re.fullmatch(r"/(?![/\\])[!-~]*", path) else None

    def arg(self, name: str) -> str | None:
        return self.request.query_params.get(name, "").strip() or None

    def field(self, name: str) -> str | None:
        return str(self.form.get(name, "")) or None

    def url(self, path: str, **query: object) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        return quote(self._root) + path + (f"?{urlencode(given)}" if given else "")

    def url_with(self, **changes: object) -> str:
        """This page from its start, with some of its query changed."""
        kept = {name: self.arg(name) for name in self.request.query_params if name != "before"}
        query = {name: value for name, value in (kept | changes).items() if value is not None}
        return self.url(quote(self.path)) + (f"?{urlencode(query)}" if query else "")

    # What takes time

    @cached_property
    def rough_counts(self) -> dict[Any, int]:
        return self.site.queue.counts(most=MANY)

    def slow[T](self, key: Hashable, compute: Callable[[], T]) -> T | None:
        """Among many jobs it may be a few seconds old, or None until a refresh brings it."""
        if MANY not in self.rough_counts.values():
            return compute()
        answer = self.site.figures.get(key, compute, self._deadline)
        self.is_pending |= answer is None
        return answer

    def counts(self) -> tuple[dict[Any, int], bool]:
        """And whether they are exact. Small ones always are."""
        rough = self.rough_counts
        exact = self.slow("counts", self.site.queue.counts) if MANY in rough.values() else rough
        large = {
            state: max(exact[state], MANY) for state in rough if exact and rough[state] == MANY
        }
        return rough | large, exact is not None

    # The answer

    def record(self, action: str, subject: tuple[str, str] | None = None, **data: object) -> None:
        """Call it first, so that nothing is done that could not be recorded."""
        if self.site.records_actions:
            client = self.request.client
            self.site.audit.record(
                f"dashboard.{action}",
                actor=("Operator", self.who),
                subject=subject,
                data=data or None,
                context={"address": client.host} if client else None,
            )

    def done(self, news: str, to: str | None = None) -> Response:
        self.site.figures.forget()
        response = self.redirect(to or self.back or "/")
        self.remember(response, _NEWS, quote(news[:300]), 60)
        return response

    def redirect(self, path: str) -> Response:
        return RedirectResponse(self.url(path), 303)

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        cookies = self.request.cookies
        is_refresh = "firm-refresh" in self.request.headers
        news = None if is_refresh or not self.who else cookies.get(_NEWS)
        csrf = cookies.get(CSRF) or secrets.token_urlsafe()
        text = TEMPLATES.get_template(f"{template}.html").render(
            values, **_CONSTANTS, visit=self, url=self.url, csrf=csrf, news=news and unquote(news)
        )
        response = HTMLResponse(text.encode(errors="backslashreplace"), status)
        if not cookies.get(CSRF):
            self.remember(response, CSRF, csrf, None)
        if news:
            self.remember(response, _NEWS, "", 0)
        return response

    def trouble(self, status: int, message: str) -> Response:
        return self.render("trouble", status, code=status, message=message)

    def remember(self, response: Response, name: str, value: str, seconds: int | None) -> None:
        """An empty value removes the cookie."""
        is_https = "https" in (
            self.request.scope["scheme"],
            self.request.headers.get("x-forwarded-proto"),
        )
        path = quote(self._root) or "/"
        age = seconds if value else 0
        response.set_cookie(name, value, age, path=path, secure=is_https, httponly=True)


def moment(text: str | None) -> datetime | None:
    try:
        when = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal(400, "A time looks like 2030-01-31 09:00, in UTC.") from None
    return when and when.replace(tzinfo=when.tzinfo or UTC)
