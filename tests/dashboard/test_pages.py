"""What the pages show, and what their buttons do."""

import html
import re
import threading

import pytest
import sqlalchemy as sa

from firm_audit import AuditLog
from firm_cache import Cache
from firm_dashboard import visit
from firm_dashboard.pages import PAGES
from firm_queue import Queue
from tests.dashboard import shop
from tests.dashboard.conftest import words
from tests.harness.waiting import wait_until
from tests.queue.states import census

on_one_database = pytest.mark.only("sqlite")
PATHS = [page.path for page in PAGES if page.method == "GET" and "{" not in page.path]
MARK = "<img src=x onerror=\"alert('&')\">"


def crawl(operator):
    """Each page that links lead to, but for a few of each kind."""
    pages, kinds, waiting = {}, set(), ["/", "/cache?key=product:7" + MARK.replace("&", "%26")]
    while waiting:
        pages[path] = operator.page(path := waiting.pop())
        for link in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', pages[path])):
            shape = re.sub(r"(?<!state)=[^&]*", "", link)
            if shape.count("&") < 2 and shape not in kinds:
                kinds.add(shape)
                waiting.append(link)
    return pages


def test_every_link_works_markup_stays_text_and_no_secret_shows(packages, sign_in, url):
    shop.stock(*packages, mark=MARK)
    bare = Queue(url)  # as for the command without an app
    pages = crawl(sign_in(bare, *packages[1:]))
    bare.close()
    assert set(PATHS) <= pages.keys()
    assert [path for path, page in pages.items() if "<img src=x" in page or "s3cret" in page] == []
    marked = {path.partition("?")[0] for path, page in pages.items() if MARK in html.unescape(page)}
    assert set(PATHS) - marked == {"/processes"}


def test_an_empty_page_says_what_would_fill_it(operator):
    for path in set(PATHS) - {"/cache"}:
        assert 'class="empty"' in operator.page(path), path


def test_the_pages_tell_what_is_going_on(operator, stocked):
    expected = {
        "/": ["No live worker serves the queue reports", "Failed 5", "71 jobs", "121 entries"],
        "/queues": ["imports paused", "reports no worker"],
        "/failures": ["ConnectionError in shop.charge_card The bank did not answer"],
        "/limits": ["warehouse label 3 starts in 3600 s – 5", "order-7 group"],  # noqa: RUF001
        "/batches": ["Autumn catalogue 6 of 6 on_finish failed"],
        "/schedules": ["0 6 * * * (Europe/Berlin)", "Stock check runs shop.sync_stock"],
        "/performance": ["shop.charge_card payments 6 3 3"],
        "/outbox?entity=Order:8": ["/hooks/orders?*** 410 Gone failed"],
        "/channels?prefix=orders:1": ["over the last 3 messages"],
        "/cache?key=product:7": ["Teapot"],
        "/audit?actor=cron": ["invoice.paid cron Invoice:42"],
        f"/audit/{stocked.event}": ["state &#34;new&#34; &#34;paid&#34;"],
        f"/jobs/{stocked.finished.id}": ["1041", "msg-1041", "render", "2 of 2: sent"],
        f"/jobs/{stocked.failed.id}": ["attempt 2", "raise ConnectionError"],
        f"/jobs/{stocked.blocked.id}": [f"held by job {stocked.failed.id}, which is failed"],
        f"/jobs/{stocked.unserved.id}": ["No live worker serves its queue"],
    }
    for path, phrases in expected.items():
        text = words(operator.page(path))
        assert [phrase for phrase in phrases if phrase not in text] == [], text
    assert "order.updated" not in operator.page("/audit?actor=cron")
    assert "Order:7</a>" not in operator.page("/outbox?entity=Order:8")


@on_one_database
def test_jobs_are_found_by_name_label_and_id_a_page_at_a_time(operator, stocked):
    def ids(page):
        return re.findall(r'name="id" value="(\w+)"', page)

    first = operator.page("/jobs?name=+shop.send_receipt&label=")
    second = operator.page(html.unescape(re.search(r'rel="next" href="([^"]*)"', first)[1]))
    assert (len(ids(first)), len({*ids(first), *ids(second)})) == (50, 63)
    assert ids(operator.page("/jobs?label=customer-7")) == [stocked.finished.id]
    found = operator.get(f"/jobs?id=+{stocked.failed.id.upper()}")
    assert found.headers["location"] == f"/jobs/{stocked.failed.id}"


@on_one_database
@pytest.mark.parametrize(
    ("path", "status"),
    [
        *((path, 404) for path in ("/jobs/nonsense", "/jobs?id=7", "/batches?id=7", "/nowhere")),
        *((path, 404) for path in (f"/audit/{'0' * 24}", "/cache?cache=9", "/static/..%2Fsite.py")),
        *((path, 400) for path in ("/jobs?state=sad", "/jobs?name=%00", "/jobs?before=x")),
        *((path, 400) for path in ("/audit?since=soon", "/audit?before=x", "/?queue=a*")),
        ("/cache?key=" + "x" * 2000, 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_address_gets_a_reason(operator, path, status):
    assert operator.get(path).status_code == status


def test_the_buttons_do_what_they_say_and_are_recorded(packages, sign_in, stocked):
    operator, (queue, cache, _, audit) = sign_in(record_actions=True), packages
    assert "Retried 1 job." in operator.press("/jobs", verb="retry", id=stocked.failed.id)
    failures = {"state": "failed", "name": stocked.charge.name, "error": "ConnectionError"}
    assert "Discarded 2 jobs." in operator.press("/jobs", verb="discard all", **failures)
    waiting = [stocked.scheduled.id, stocked.unserved.id]
    assert "Cancelled 2 jobs." in operator.press("/jobs", verb="cancel", id=waiting)
    assert "Select some jobs" in operator.press("/jobs", verb="retry")
    assert census(queue).items() >= {"failed": 2, "discarded": 2, "cancelled": 2}.items()

    operator.press("/queues", verb="pause", queue="mail")
    operator.press("/queues", verb="resume", queue="imports")
    assert [one.name for one in queue.queues() if one.paused] == ["mail"]
    for verb in ("run", "pause"):
        operator.press("/schedules", verb=verb, name="Stock check")
    assert (queue.jobs()[0].args, queue.schedules()[0].paused) == (("all",), True)
    operator.press("/cache", key="page:1")
    operator.press("/cache", tag="products")
    assert list(cache.get_many(["page:1", "page:2", "product:7"])) == ["page:2"]

    events = audit.history(prefix="dashboard.")[::-1]
    assert [event.action.partition(".")[2] for event in events] == [
        *("jobs.retry", "jobs.discard_all", "jobs.cancel", "queue.pause", "queue.resume"),
        *("schedule.run", "schedule.pause", "cache.delete", "cache.invalidate"),
    ]
    assert {str(event.actor) for event in events} == {"Operator:ada"}
    assert (events[0].subject, events[1].data) == (("Job", stocked.failed.id), failures)


@on_one_database
def test_the_audit_page_shows_tampering(packages, operator, stocked, sql):
    wait_until(lambda: "Verified" in operator.page("/audit"))
    for (trigger,) in sql(sa.text("SELECT name FROM sqlite_master WHERE type = 'trigger'")):
        sql(sa.text(f"DROP TRIGGER {trigger}"))
    sql(sa.text("UPDATE firm_audit_events SET action = 'forged' WHERE id = 2"))
    operator.press("/audit")
    assert "position 2" in wait_until(
        lambda: "failed" in (page := operator.page("/audit")) and page
    )


@on_one_database
def test_it_shows_only_the_packages_that_it_has(url, sign_in, other_url):
    caches = [Cache(url, namespace=name) for name in ("pages", "prices")]
    caches[1].set("key", "cheap")
    operator = sign_in(*caches, AuditLog(other_url))
    assert re.findall(r">(Jobs|Cache|Channels|Audit log)</a>", operator.page("/")) == [
        *("Cache", "Audit log")
    ]
    operator.page("/jobs", 404)
    assert ["cheap" in operator.page(f"/cache?cache={n}&key=key") for n in (0, 1)] == [False, True]


@pytest.mark.only("postgresql")
def test_a_database_that_is_not_ready_gives_a_page_that_says_so(other_url, sign_in):
    page = sign_in(Queue(other_url)).page("/", 503)
    assert "firm migrate" in page
    assert sa.make_url(other_url).password + "@" not in page


@on_one_database
def test_among_many_jobs_a_page_does_not_wait_for_a_slow_answer(
    packages, operator, stocked, monkeypatch
):
    monkeypatch.setattr(visit, "MANY", 50)
    queue, may_answer, calls = packages.queue, threading.Event(), []
    queues = queue.queues
    monkeypatch.setattr(queue, "queues", lambda: calls.append(may_answer.wait(60)) or queues())
    for _ in range(2):
        assert "data-pending" in operator.page("/queues")
    may_answer.set()
    wait_until(lambda: "imports" in operator.page("/queues"))
    assert calls == [True]
    operator.press("/queues", verb="resume", queue="imports")
    assert "imports" not in words(operator.page("/queues"))
    wait_until(lambda: "Finished 71" in words(operator.page("/")))


def test_an_action_on_a_group_leaves_out_what_failed_after_the_page(packages, operator, stocked):
    page = operator.page("/failures")
    stocked.charge.enqueue(10, 1)
    packages.queue.drain()
    until = html.unescape(re.search(r'name="until" value="([^"]*)"', page)[1])
    fields = {"state": "failed", "name": stocked.charge.name, "until": until}
    assert "Discarded 3 jobs." in operator.press("/jobs", verb="discard all", **fields)
