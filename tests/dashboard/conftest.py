import re
from contextlib import ExitStack, closing
from typing import NamedTuple

import httpx
import pytest

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_dashboard import Dashboard, Password
from firm_queue import Queue
from tests.dashboard import shop

SECRET = "correct horse battery"
PASSWORD = Password(SECRET)


class Packages(NamedTuple):
    queue: Queue
    cache: Cache
    channel: Channel
    audit: AuditLog


class Operator(httpx.Client):
    """It calls a WSGI application in this process."""

    def __init__(self, application, prefix="", **options):
        transport = httpx.WSGITransport(application, script_name=prefix)
        super().__init__(transport=transport, base_url="http://shop.test", **options)

    def page(self, path, status=200):
        __tracebackhide__ = True
        response = self.get(path)
        assert response.status_code == status, (path, response.text[-1500:])
        return response.text

    def press(self, path, status=303, **fields):
        """Post a form as a page's button does, and return the next page."""
        __tracebackhide__ = True
        self.get("/processes")
        response = self.post(path, data={"csrf": self.cookies["firm_csrf"], **fields})
        assert response.status_code == status, response.text[-1500:]
        return self.page(response.headers["location"]) if status == 303 else response.text


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.partition("<main")[2]).split())


@pytest.fixture
def packages(url):
    with ExitStack() as stack:
        made = [
            stack.enter_context(closing(kind(url))) for kind in Packages.__annotations__.values()
        ]
        for one in made:
            one.migrate()
        yield Packages(*made)


@pytest.fixture
def stocked(packages):
    return shop.stock(*packages)


@pytest.fixture
def sign_in(packages):
    def make(*shown, **options):
        dashboard = Dashboard(*(shown or packages), auth=PASSWORD, **options)
        return Operator(dashboard.wsgi, auth=("ada", SECRET))

    return make


@pytest.fixture
def operator(sign_in):
    return sign_in()
