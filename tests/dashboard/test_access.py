"""Who gets in, and what a request must show before it changes anything."""

import asyncio
import contextvars
import re
import time

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from firm_core.errors import ConfigurationError
from firm_dashboard import Dashboard, Password
from firm_dashboard.pages import PAGES
from tests.dashboard.conftest import PASSWORD, SECRET, Operator

pytestmark = pytest.mark.only("sqlite")

ACTIONS = {
    "/jobs": {"verb": "discard all", "state": "failed"},
    "/queues": {"verb": "pause", "queue": "mail"},
    "/schedules": {"verb": "run", "name": "Stock check"},
    "/cache": {"key": "product:7"},
}


@pytest.fixture
def unchanged(packages, stocked):
    def state():
        queue = packages.queue
        return (
            queue.counts(),
            [one.paused for one in queue.queues()],
            packages.cache.get("product:7"),
        )

    before = state()
    yield
    assert state() == before


@pytest.mark.parametrize(
    ("auth", "status"),
    [(PASSWORD, 401), (lambda request: None, 403), (lambda request: object(), 403)],
    ids=["password", "refused", "no name"],
)
def test_no_page_or_action_answers_a_stranger(packages, stocked, unchanged, auth, status):
    stranger = Operator(Dashboard(*packages, auth=auth).wsgi)
    later = int(time.time()) + 60
    stranger.headers["cookie"] = f"firm_csrf=x; firm_session={later}.{'0' * 64}"
    assert {page.path for page in PAGES if page.method == "POST" and page.changes} == set(ACTIONS)
    for method, path, *_ in [*PAGES, ("GET", "/nowhere"), ("DELETE", "/jobs"), ("HEAD", "/")]:
        fields = {"csrf": "x", **ACTIONS.get(path, {})} if method == "POST" else None
        filled = path.format(id=stocked.failed.id, uid=stocked.event)
        response = stranger.request(method, filled, data=fields)
        assert (response.status_code, "shop." in response.text) == (status, False), path


def test_the_ways_to_give_the_password(packages):
    application = Dashboard(*packages, auth=PASSWORD).wsgi
    Operator(application, headers={"authorization": f"Bearer {SECRET}"}).page("/")
    for header in ("Bearer", "Basic !!!", "Basic /w==", "Digest x"):
        Operator(application, headers={"authorization": header}).page("/", 401)

    by_link = Operator(application)
    assert by_link.get("/", params={"token": SECRET}).headers["location"] == "/"
    by_link.page("/jobs")

    by_form = Operator(application)
    assert "not the password" in by_form.press("/", 401, password="wrong", back="/failures")
    assert "<h1>Failures" in by_form.press("/", password=SECRET, back="/failures")
    by_form.post("/", data={"csrf": by_form.cookies["firm_csrf"], "sign_out": 1})
    by_form.page("/", 401)


def test_a_session_ends_with_time_and_with_the_password(monkeypatch):
    session = PASSWORD.session()
    assert PASSWORD.who("client", session, "")
    assert not Password("another password").who("client", session, "")
    monkeypatch.setattr(time, "time", lambda: int(session.partition(".")[0]) + 1)
    assert not PASSWORD.who("client", session, "")


def test_guessing_is_slowed_down(packages):
    guesser = Operator(Dashboard(*packages, auth=Password(SECRET)).wsgi)
    guesses = [*map(str, range(11)), SECRET]
    statuses = [guesser.get("/", params={"token": guess}).status_code for guess in guesses]
    assert statuses == [401] * 10 + [429] * 2


@pytest.mark.parametrize("path", ACTIONS)
def test_a_form_from_elsewhere_changes_nothing(operator, unchanged, path):
    assert operator.post(path, data=ACTIONS[path]).status_code == 403
    operator.page("/")
    token = operator.cookies["firm_csrf"]
    for csrf, headers in [
        ("", {}),
        ("guess", {}),
        (token, {"sec-fetch-site": "same-site"}),
        (token, {"origin": "http://other.test"}),
        (token, {"origin": "null"}),
    ]:
        response = operator.post(path, data={"csrf": csrf, **ACTIONS[path]}, headers=headers)
        assert response.status_code == 403
    operator.get(path, params=ACTIONS[path])


def test_a_read_only_dashboard_has_no_button_and_takes_no_action(sign_in, stocked, unchanged):
    reader = sign_in(read_only=True)
    for path, fields in ACTIONS.items():
        assert "read-only" in reader.press(path, 403, **fields)
    for path in ("/", "/jobs", f"/jobs/{stocked.failed.id}", "/failures", "/cache?key=product:7"):
        buttons = re.findall(r"<button[^>]*>([^<]*)", reader.page(path).partition("<main")[2])
        assert set(buttons) <= {"Search", "Look up"}
    reader.press("/audit")


def test_a_form_leads_back_into_the_dashboard_only_and_has_a_size(operator):
    operator.page("/")
    fields = {"csrf": operator.cookies["firm_csrf"], "verb": "pause", "queue": "mail"}
    for back in ("//other.test", "/\\other.test", "https://other.test", "/a\r\nX: 1"):
        assert operator.post("/queues", data={**fields, "back": back}).headers["location"] == "/"
    assert operator.post("/queues", data={**fields, "more": "x" * 100_000}).status_code == 413


def test_pages_have_a_strict_policy_and_need_nothing_that_it_forbids(operator, stocked):
    response = operator.get("/")
    policy = response.headers["content-security-policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)
    assert response.headers["cache-control"] == "no-store"
    assert "HttpOnly" in response.headers["set-cookie"]
    assert not re.search(r"<style|<script>| style=|https?://", response.text)


def test_it_mounts_under_any_prefix_in_wsgi_and_auth_sees_the_requests_context(packages):
    user = contextvars.ContextVar("user")
    dashboard = Dashboard(*packages, auth=lambda request: user.get())

    def application(environ, start_response):
        user.set("ada")
        environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix("/my ops")
        return dashboard.wsgi(environ, start_response)

    operator = Operator(application, prefix="/my ops")
    links = set(re.findall(r'(?:href|src|action)="(/[^"]*)"', operator.page("/my ops")))
    assert all(link.startswith("/my%20ops/") and operator.page(link) for link in links)
    assert len(links) > 15


def test_it_mounts_in_asgi_with_an_async_auth(packages):
    async def auth(request):
        return request.headers.get("x-user")

    dashboard = Dashboard(*packages, auth=auth, record_actions=True)
    transport = httpx.ASGITransport(Starlette(routes=[Mount("/admin/firm", dashboard)]))

    async def main():
        async with httpx.AsyncClient(transport=transport, base_url="https://shop.test") as client:
            assert (await client.get("/admin/firm/")).status_code == 403
            client.headers["x-user"] = "ada"
            fields = {"csrf": client.cookies["firm_csrf"], "queue": "mail", "back": "/queues"}
            response = await client.post("/admin/firm/queues", data=fields)
            assert response.headers["location"] == "/admin/firm/queues"
            assert "Path=/admin/firm; SameSite=lax; Secure" in response.headers["set-cookie"]

    asyncio.run(main())
    assert packages.audit.history()[0].actor == ("Operator", "ada")


def test_mounting_needs_a_choice_and_sound_options(packages):
    queue = packages.queue
    for shown, options, complaint in [
        ([queue], {}, "needs auth="),
        ([queue], {"auth": "hunter2"}, "needs auth="),
        ([queue], {"auth": lambda: True}, "function of"),
        ([], {"auth": PASSWORD}, "Give the dashboard"),
        ([queue, queue], {"auth": PASSWORD}, "one Queue"),
        ([queue], {"auth": PASSWORD, "record_actions": True}, "needs an AuditLog"),
        ([queue], {"auth": PASSWORD, "readonly": True}, "Did you mean 'read_only'"),
    ]:
        with pytest.raises(ConfigurationError, match=complaint):
            Dashboard(*shown, **options)
    for weak in (None, "", "short"):
        with pytest.raises(ConfigurationError, match="at least 12"):
            Password(weak)
