"""`firm dashboard`, in a real browser."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard import shop
from tests.dashboard.test_pages import MARK, PATHS
from tests.harness.command_line import firm

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)


@pytest.fixture
def serve(url):
    """Starts the command, and gives the link that it prints."""
    with ExitStack() as stack:

        def start(*flags, **env):
            command = [sys.executable, "-m", "firm_contrib", "dashboard", "--port", "0", *flags]
            env = {**os.environ, "FIRM_DATABASE_URL": url, **env}
            process = stack.enter_context(
                subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(stop, process)
            return next(line for line in process.stderr if "serves" in line).split()[-1]

        def stop(process):
            process.terminate()
            assert ("Traceback" in process.communicate()[1], process.returncode) == (False, 0)

        yield start


@pytest.fixture
def page(chromium):
    """The test fails if a script raises, the policy blocks something, or an alert opens."""
    trouble = []
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda line: "Policy" in line.text and trouble.append(line.text))
        page.on("dialog", lambda box: (box.type == "alert" and trouble.append(box), box.accept()))
        yield page
        browser.close()
    assert trouble == []


def test_an_operator_retries_a_job_pauses_a_queue_and_searches_the_log(
    packages, stocked, serve, page
):
    page.goto(serve())
    assert "token" not in page.url

    page.get_by_role("link", name="Failures").click()
    page.get_by_role("link", name="ConnectionError").click()
    page.get_by_label(stocked.failed.id).check()
    page.get_by_role("button", name="Retry selected").click()
    expect(page.get_by_role("status")).to_have_text("Retried 1 job.")
    assert packages.queue.get(stocked.failed).state == "ready"

    page.get_by_role("link", name="Queues").click()
    page.get_by_role("button", name="Pause payments").click()
    expect(page.get_by_role("button", name="Resume payments")).to_be_visible()
    assert "paused" in stocked.failed.why()

    page.get_by_role("link", name="Audit log").click()
    page.get_by_label("Subject").fill("Order:7")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="order.updated").click()
    expect(page.locator("ins").first).to_have_text('"paid"')


@pytest.mark.only("sqlite")
def test_markup_is_text_and_pages_fit_a_phone_in_the_dark(packages, serve, page):
    made = shop.stock(*packages, mark=MARK)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(link := serve())
    for path in (
        *PATHS,
        f"/audit/{made.event}",
        f"/jobs/{made.finished.id}",
        f"/jobs/{made.failed.id}",
    ):
        page.goto(link.partition("/?")[0] + path)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator("h1")).to_have_text(f"shop.charge_card{MARK}")
    expect(page.locator("summary").first).to_contain_text(f"did not answer{MARK}")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 24)")
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


@pytest.mark.only("sqlite")
def test_pages_refresh_themselves_and_work_by_keyboard(packages, stocked, serve, page):
    link = serve(FIRM_DASHBOARD_PASSWORD="correct horse battery")
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", link)
    page.goto(link + "channels")
    page.get_by_label("Password").press_sequentially("correct horse battery\n")
    expect(page.locator("h1")).to_have_text("Channels")
    packages.channel.broadcast("news", "just in")
    expect(page.locator("tbody tr").first).to_contain_text("just in")
    page.keyboard.press("/")
    expect(page.get_by_label("Channels that start with")).to_be_focused()

    page.goto(link + "queues")
    page.get_by_role("button", name="Resume imports").focus()
    packages.queue.pause("aardvark")
    expect(page.get_by_role("link", name="aardvark")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Resumed imports.")


@pytest.mark.only("postgresql")
def test_the_command_shows_the_packages_that_have_tables(url, serve):
    assert "firm migrate" in firm("dashboard", "--database-url", url, status=1).output
    firm("migrate", "--only", "cache", "--database-url", url)
    link = serve("--read-only")
    with httpx.Client(trust_env=False, follow_redirects=True) as client:
        assert client.get(link.partition("?")[0]).status_code == 401
        text = client.get(link).text
    assert (">Cache<" in text, ">Jobs<" in text, "read-only" in text) == (True, False, True)
    taken = re.search(r":(\d+)/", link)[1]
    refusal = firm("dashboard", "--database-url", url, "--port", taken, status=1)
    assert "Cannot listen" in refusal.output
