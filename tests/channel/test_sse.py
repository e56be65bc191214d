import asyncio
import json
import os
import re
import signal
import socket
import sys
from contextlib import ExitStack, closing, suppress
from decimal import Decimal
from pathlib import Path

import pytest

from firm_channel import BadName, EventStream
from firm_core.errors import DatabaseUnavailable
from tests.harness.daemon import HOST, Daemon
from tests.harness.waiting import wait_until

RETRY = b"retry: 1000\n\n"


@pytest.fixture(params=["body", "abody"])
def open_stream(request, channel):
    """Gives a function that returns the next chunk, or None at the end."""
    with ExitStack() as stack, asyncio.Runner() as runner:

        def open_stream(last_event_id, source=channel, **options):
            body = getattr(EventStream(source, prefix="a", **options), request.param)(last_event_id)
            if request.param == "body":
                stack.enter_context(closing(body))
                return lambda: next(body, None)

            async def advance():
                return await anext(body, None)

            return lambda: runner.run(advance())

        yield open_stream


def test_a_stream_resumes_from_the_last_event_id_and_keeps_text_as_text(channel, open_stream):
    channel.broadcast_many([("a", 1), ("a", 2)])
    fresh, resumed, bounded = open_stream(None), open_stream("1"), open_stream(None, after=2)
    assert (fresh(), resumed(), bounded()) == tuple(RETRY + b"id: %d\n\n" % n for n in (2, 1, 2))
    assert resumed() == b'id: 2\ndata: {"channel": "a", "payload": 2}\n\n'
    name = "a\n\nevent: forged\r\u2028"
    channel.broadcast(name, [Decimal("9.90"), b"\xff", name])
    for stream in (fresh, resumed, bounded):
        first, data, *rest = stream().decode("ascii").splitlines()
        assert (first, rest) == ("id: 3", [""])
        assert json.loads(data[6:]) == {"channel": name, "payload": ["9.90", "/w==", name]}


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("last_event_id", ["0", "99", "-1", "x", "9" * 5000])
def test_a_client_that_has_missed_messages_is_told_and_goes_on(channel, open_stream, last_event_id):
    channel.broadcast("a", 1)
    channel.trim(older_than=0)
    stream = open_stream(last_event_id)
    assert stream() == RETRY + b"event: missed\ndata: {}\nid: 1\n\n"
    channel.broadcast("a", 2)
    assert stream().startswith(b"id: 2\n")


@pytest.mark.only("sqlite")
def test_a_client_gets_nothing_up_to_after_and_is_told_if_it_wanted_to(channel, open_stream):
    channel.broadcast_many([("a", 1), ("a", 2)])
    stream = open_stream("0", after=1)
    assert stream() == RETRY + b"event: missed\ndata: {}\nid: 1\n\n"
    assert stream().startswith(b"id: 2\n")


@pytest.mark.only("sqlite")
def test_a_head_request_gets_no_body(channel):
    stream, sent = EventStream(channel, "a"), asyncio.Queue()
    asyncio.run(stream.asgi({"method": "HEAD", "headers": []}, asyncio.Queue().get, sent.put))
    assert (sent.get_nowait()["status"], sent.get_nowait()) == (200, {"type": "http.response.body"})
    assert stream.wsgi({"REQUEST_METHOD": "HEAD"}, lambda status, headers: None) == []


@pytest.mark.only("sqlite")
def test_keep_alives_move_the_client_on_until_the_lifetime_ends(channel, open_stream):
    stream = open_stream(None, keep_alive=0.01, lifetime=2)
    stream()
    channel.broadcast("not for this client", 1)
    assert b": keep-alive\nid: 1\n\n" in list(iter(stream, None))
    assert channel.stats().subscriptions == 0
    with pytest.raises(BadName):
        EventStream(channel)


@pytest.mark.only("postgresql")
def test_with_the_database_down_the_client_is_asked_to_come_back(
    make_channel, url, proxy, open_stream, errors
):
    relay = proxy(url)
    source = make_channel(relay.url)
    relay.close()
    assert list(iter(open_stream("0", source), None)) == [RETRY]
    assert isinstance(errors.pop(), DatabaseUnavailable)


@pytest.mark.only("sqlite")
def test_an_asgi_client_that_leaves_takes_its_subscription_along(channel):
    sent = []

    async def main():
        incoming = asyncio.Queue()
        incoming.put_nowait({"type": "http.request"})

        async def send(event):
            sent.append((event["type"], (await channel.astats()).subscriptions))
            if "body" in event:
                incoming.put_nowait({"type": "http.disconnect"})

        await EventStream(channel, "a").asgi({"headers": []}, incoming.get, send)

    asyncio.run(main())
    assert sent == [("http.response.start", 1), ("http.response.body", 1)]
    assert channel.stats().subscriptions == 0


def listens(port):
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True


@pytest.mark.slow
@pytest.mark.parametrize(
    "interface",
    [
        pytest.param("asgi", marks=pytest.mark.only("postgresql", "mysql")),
        pytest.param("wsgi", marks=pytest.mark.only("sqlite", "mariadb")),
    ],
)
def test_a_browser_hears_everything_across_a_server_restart(
    channel, url, chromium, interface, monkeypatch
):
    monkeypatch.setenv("FIRM_DATABASE_URL", url)
    server, browser = (Daemon(name, refuses_root=False) for name in ("web", "browser"))
    serve = [sys.executable, Path(__file__).with_name("web_server.py"), interface, str(server.port)]
    browse = [
        *(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}", "--no-proxy-server"),
        *(f"--user-data-dir={browser.directory}/profile", "--enable-logging=stderr"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # it does not start as root otherwise
        f"http://{HOST}:{server.port}/",
    ]
    expected = []

    def hears(*notes):
        expected.extend(notes)
        wait_until(lambda: re.findall("<<(.*?)>>", browser.log) == expected, timeout=60)

    def restart(*, after):
        server.stop(signal.SIGKILL)
        after()
        server.start(serve, ready=lambda: listens(server.port))

    try:
        restart(after=lambda: channel.broadcast("news", "before the page was opened"))
        browser.start(browse, ready=lambda: True)
        hears("open")
        restart(after=lambda: channel.broadcast("news", 1))  # though it has had no message yet
        hears("open", "1")
        channel.broadcast_many([("news", 2), ("private", 0)])
        hears("2")
        restart(after=lambda: channel.broadcast_many([("news", 3), ("news", "é\n")]))
        hears("open", "3", '"é\\n"')
        restart(after=lambda: (channel.broadcast("news", 5), channel.trim(older_than=0)))
        hears("open", "missed")
        channel.broadcast("news", 6)
        hears("6")
    finally:
        browser.close(signal.SIGTERM)
        server.close(signal.SIGKILL)
