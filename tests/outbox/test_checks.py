"""What is refused. Nothing here is sent anywhere but to the test's own receiver."""

from ipaddress import ip_address

import pytest

from firm_core.errors import ConfigurationError
from firm_queue.outbox import BadRequest, Outbox
from firm_queue.outbox.destinations import Destinations
from tests.harness.daemon import HOST

URL = "https://example.com/hook"
PRIVATE = [
    *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254"),
    *("100.100.100.200", "192.0.0.192", "168.63.129.16", "224.0.0.1", "255.255.255.255"),
    *("::1", "::", "fe80::1", "fd00:ec2::254", "ff02::1", "fec0::1", "::7f00:1"),
    *("::ffff:10.0.0.1", "64:ff9b::a9fe:a9fe", "2002:7f00:1::", "2001::1"),
]


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_is_refused_as_it_is_written_and_behind_any_name(untouched, address):
    host = f"[{address}]" if ":" in address else address
    with pytest.raises(BadRequest, match="allow_private"):
        Outbox(untouched).prepare("POST", f"http://{host}/")
    assert not Destinations(False).allows("example.com", ip_address(address))
    assert Destinations(True).allows("example.com", ip_address(address))


@pytest.mark.parametrize(
    "host",
    ["localhost", "LOCALHOST.", "a.localhost", "2130706433", "0x7f.1", "127.1", "a@10.0.0.1"],
)
def test_so_are_its_other_spellings(untouched, host):
    with pytest.raises(BadRequest, match="allow_private"):
        Outbox(untouched).prepare("POST", f"http://{host}/")


def test_public_addresses_pass_and_an_exception_covers_only_what_it_names():
    rule = Destinations(["10.1.0.0/16", "Billing.Internal"])
    for address in ("93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822", "10.1.2.3"):
        assert rule.allows("example.com", ip_address(address))
    assert rule.allows("billing.internal.", ip_address("192.168.0.9"))
    assert not rule.allows("x.billing.internal", ip_address("192.168.0.9"))
    assert not rule.allows("example.com", ip_address("10.2.0.1"))


@pytest.mark.parametrize("host", [HOST, "localhost"])
def test_the_worker_checks_the_address_itself_and_has_an_outbox_by_default(
    make_queue, outbox, receiver, host
):
    entry = outbox.request("POST", f"http://{host}:{receiver.server_port}/")
    assert make_queue().drain() == 1
    (attempt,) = outbox.get(entry).attempts
    assert (outbox.get(entry).state, receiver.requests) == ("failed", [])
    assert "private" in attempt.reason


nested = []
nested.append(nested)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"method": URL, "url": "POST"}, "method comes first"),
        *(
            ({"url": url}, "must start with https://")
            for url in (
                *("example.com/s3cret", "ftp://example.com", "file:///s3cret", "https://", None),
                *(
                    "https://a b/",
                    "http://a..b/",
                    "http://./",
                    "http://xn--a.example/",
                    "https://a:s3cret/",
                    "https://a:99999/",
                    "https://a/\r\nX: s3cret",
                ),
            )
        ),
        ({"url": URL + "x" * 9000}, "limit"),
        ({"query": {"a": "x" * 9000}}, "limit"),
        ({"query": {"a": {"s3cret": 1}}}, "query is a dict"),
        ({"headers": {"X": "s3cret\r\nY: 1"}}, "one line"),
        ({"headers": {"X": None}}, "ASCII text"),
        ({"headers": {"X: s3cret": ""}}, "name"),
        ({"headers": {"Host": "internal"}}, "belongs to the connection"),
        ({"headers": [("X", "s3cret")]}, "dict"),
        ({"json": 1, "body": b""}, "only one"),
        ({"json": {"s3cret": object()}}, "object is not JSON"),
        ({"json": float("nan")}, "cannot be sent"),
        ({"json": "\ud800"}, "cannot be sent"),
        ({"json": nested}, "nested"),
        ({"json": ["x" * 1000] * 2000}, "limit"),
        ({"body": b"x" * 2**21}, "limit"),
        ({"body": {"a": 1}}, "use json="),
        ({"meta": ["a"]}, "meta is a dict"),
        ({"entity": 7}, "An entity is"),
        ({"header": {}}, "Did you mean 'headers'"),
    ],
)
def test_a_bad_request_is_refused_without_quoting_it(untouched, arguments, complaint):
    with pytest.raises(ConfigurationError, match=complaint) as caught:
        Outbox(untouched).request(**{"method": "POST", "url": URL, **arguments})
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"timeout": 0},
            {"response_limit": "1GB"},
            {"allow_private": ["http://a"]},
            {"tls": False},
        ),
        *(
            {"on_success": lambda: None},
            {"credentials": {"X": "1"}},
            {"retry": []},
            {"secrets": ""},
        ),
    ],
)
def test_a_bad_option_is_refused(untouched, options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        Outbox(untouched, **options)


def test_options_are_given_once_and_then_hold_for_that_name(untouched):
    early = Outbox(untouched)
    Outbox(untouched, allow_private="10.0.0.1")
    for outbox in (early, Outbox(untouched)):
        assert outbox.prepare("GET", "http://10.0.0.1/").name == "firm.outbox.default"
    with pytest.raises(ConfigurationError, match="another name"):
        Outbox(untouched, timeout=5)
