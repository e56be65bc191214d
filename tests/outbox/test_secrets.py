"""Signatures, credentials, TLS, and what must never be shown."""

import base64
import logging
import ssl

import pytest
import sqlalchemy as sa
from cryptography import x509
from standardwebhooks import Webhook

from firm_core.errors import ConfigurationError
from firm_queue.outbox import Outbox
from firm_queue.schema import metadata
from tests.harness.certificates import issue
from tests.harness.command_line import firm
from tests.harness.receiver import Receiver, Reply

on_one_database = pytest.mark.only("sqlite")

OLD, NEW = (f"whsec_{base64.b64encode(byte * 24).decode()}" for byte in (b"\xfa", b"\x01"))


@pytest.mark.parametrize("secret", [[OLD, NEW + "\n"], lambda entry: [OLD, b"\x01" * 24]])
@on_one_database
def test_the_schemes_own_library_accepts_each_signature(queue, make_outbox, receiver, secret):
    receiver.replies = [Reply(500)]
    entry = make_outbox(secret=secret).request("POST", receiver.url, json={"name": "Zoë"})
    queue.drain()
    assert [one.headers["webhook-id"] for one in receiver.requests] == [entry.id] * 2
    for request in receiver.requests:
        for key in (OLD, NEW):
            assert Webhook(key).verify(request.body, request.headers) == {"name": "Zoë"}


@pytest.mark.parametrize("secret", [None, "", "whsec_c2hvcnQ=", "not base64!" * 4, []])
def test_a_secret_that_is_missing_or_weak_is_refused_without_being_shown(untouched, secret):
    with pytest.raises(ConfigurationError, match="signing secret") as caught:
        Outbox(untouched, secret=secret)
    assert "c2hvcnQ" not in str(caught.value)


@pytest.mark.parametrize("is_async", [False, True])
def test_credentials_are_asked_for_at_each_attempt_and_never_stored(
    queue, make_outbox, receiver, sql, is_async
):
    def credentials(entry):
        return {"Authorization": f"Bearer s3cret-{entry.meta['shop']}-{len(entry.attempts)}"}

    async def acredentials(entry):
        return credentials(entry)

    receiver.replies = [Reply(503)]
    outbox = make_outbox(credentials=acredentials if is_async else credentials, secret=OLD)
    outbox.request("POST", receiver.url, meta={"shop": "a"})
    queue.drain()
    sent = [one.headers["authorization"] for one in receiver.requests]
    assert sent == ["Bearer s3cret-a-0", "Bearer s3cret-a-1"]
    stored = str([sql(sa.select(table)) for table in metadata.tables.values()])
    assert ("s3cret" in stored, OLD[6:] in stored) == (False, False)


@on_one_database
def test_a_worker_without_the_secret_sends_nothing(make_queue, make_outbox, receiver):
    entry = make_outbox(secret=OLD).request("POST", receiver.url)
    make_outbox(on=(bare := make_queue()))
    bare.drain()
    assert "this worker's has none" in bare.get(entry.id).failures[0].message
    assert receiver.requests == []


@on_one_database
def test_no_credential_is_logged_listed_or_in_an_error(queue, make_outbox, receiver, url, caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "firm")
    outbox = make_outbox(on_failure=lambda entry: None)
    receiver.replies = [
        lambda socket: socket.write(b"no status line, but s3cret-header\r\n\r\n"),
        Reply(503, [("Set-Cookie", "s3cret")], b"s3cret", "No s3cret-query or s3cret-header"),
        Reply(401, body=b"s3cret-body"),
    ]
    entry = outbox.request(
        "POST",
        receiver.url.replace("//", "//me:s3cret-login@") + "/hooks/v1/s3cretPath/7?k=s3cret-query",
        headers={"X-Api-Key": "s3cret-header"},
        json={"password": "s3cret-body"},
    )
    queue.drain()
    assert entry.url == f"{receiver.url}/hooks/v1/***/7?***"
    commands = [("list",), ("list", "--json"), ("show", entry.id), ("show", entry.id, "--json")]
    shown = [firm("queue", *command, "--database-url", url).output for command in commands]
    shown += [caplog.text, entry, outbox, outbox.get(entry), outbox.entries(), queue.jobs()]
    assert len(queue.get(entry.id).failures) == 3
    assert [one for one in shown if "s3cret" in str(one)] == []


@pytest.mark.parametrize(
    ("named", "trusted", "status"),
    [("localhost", True, 200), ("other.invalid", True, None), ("localhost", False, None)],
)
@on_one_database
def test_the_certificate_must_be_trusted_and_have_the_urls_name(
    queue, make_outbox, tmp_path, named, trusted, status
):
    issue(tmp_path, "server", issuer=issue(tmp_path, "ca"), valid_for=x509.DNSName(named))
    theirs, ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    theirs.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    ours.load_verify_locations(tmp_path / "ca.pem")
    outbox = make_outbox(retry=1, **({"tls": ours} if trusted else {}))
    with Receiver(theirs) as receiver:
        entry = outbox.request("POST", f"https://localhost:{receiver.server_port}/")
        queue.drain()
    (attempt,) = outbox.get(entry).attempts
    assert (attempt.status, len(receiver.requests)) == (status, bool(status))
    assert status or "certificate verify failed" in attempt.reason


def test_the_callers_own_log_and_a_prepared_request_show_none(outbox, receiver, engine, caplog):
    caplog.set_level(logging.INFO, "sqlalchemy.engine")
    options = {"headers": {"Authorization": "s3cret"}}
    with engine.begin() as conn:
        outbox.request("POST", receiver.url, conn=conn, **options)
    assert "firm_queue_notes" in caplog.text
    assert "s3cret" not in caplog.text + repr(outbox.prepare("POST", receiver.url, **options))
