"""TLS that a URL asks for is really used, on every server and driver, or nothing connects."""

import ipaddress
from contextlib import ExitStack, closing
from functools import cache

import pytest
from cryptography import x509
from sqlalchemy import make_url, text

from firm_core.errors import ConfigurationError
from firm_core.urls import locate, open_engine
from tests.harness.certificates import issue
from tests.harness.daemon import HOST
from tests.harness.databases import PASSWORD, USER
from tests.harness.programs import MissingProgram
from tests.harness.servers import Server

pytestmark = pytest.mark.only("postgresql", "mariadb", "mysql")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    authority = issue(directory, "ca")
    issue(directory, "stranger")
    issue(directory, "client", issuer=authority)
    issue(directory, "good", issuer=authority, valid_for=x509.IPAddress(ipaddress.ip_address(HOST)))
    issue(directory, "misnamed", issuer=authority, valid_for=x509.DNSName("db.invalid"))
    return directory


@pytest.fixture(scope="module")
def server_with(files):
    """`server_with(kind, certificate)` gives a server and a URL on it. None means no TLS."""
    with ExitStack() as stack:

        @cache
        def start(kind, certificate):
            try:
                server = Server(kind)
            except MissingProgram as missing:
                pytest.skip(f"Not installed: {missing}")
            if certificate:
                names = {"ca": "ca.pem", "cert": f"{certificate}.pem", "key": f"{certificate}.key"}
                for role, name in names.items():
                    copy = server.directory / name
                    copy.touch(mode=0o600)
                    copy.write_bytes((files / name).read_bytes())
                    option = f"ssl_{role}_file" if kind == "postgresql" else f"ssl-{role}"
                    server.options.append(f"--{option}={copy}")
            if kind == "postgresql":
                server.options.append(f"--ssl={'on' if certificate else 'off'}")
            elif not certificate:
                server.options.append("--skip-ssl" if kind == "mariadb" else "--tls-version=")
            return stack.enter_context(server), server.create_database()

        yield start


@pytest.fixture(params=["default-driver", "named-driver"])
def scheme(request, kind):
    if request.param == "default-driver":
        return kind
    pytest.importorskip("psycopg2" if kind == "postgresql" else "MySQLdb")
    return f"{kind}+{'psycopg2' if kind == 'postgresql' else 'mysqldb'}"


@pytest.fixture
def engine_for(kind, scheme, server_with, files, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.setenv("HOME", str(files))  # libpq looks for certificates in ~/.postgresql

    def build(options, *, certificate):
        address = server_with(kind, certificate)[1].partition("://")[2]
        return open_engine(locate(f"{scheme}://{address}?{options}"))

    return build


def ask(engine, query):
    with closing(engine.pool.connect()) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(query)
        return cursor.fetchone()[-1]


def encrypted(engine):
    if engine.name == "postgresql":
        return ask(engine, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    return bool(ask(engine, "SHOW SESSION STATUS LIKE 'Ssl_cipher'"))


ASKING = [
    "sslmode=require",
    "ssl=true",
    "ssl_ca=ca.pem",
    "ssl-mode=VERIFY_CA&ssl-ca=ca.pem",
    "sslaccept=strict&sslcert=ca.pem",
    "ssl_cert=client.pem&ssl_key=client.key",
]


@pytest.mark.parametrize("options", ASKING)
def test_tls_that_was_asked_for_is_used(engine_for, options):
    assert encrypted(engine_for(options, certificate="good"))


@pytest.mark.parametrize("options", ASKING)
def test_a_server_without_tls_is_refused_when_tls_was_asked_for(engine_for, kind, options):
    engine = engine_for(options, certificate=None)
    refusal = engine.dialect.dbapi.OperationalError if kind == "postgresql" else ConfigurationError
    for _ in range(2):  # not only the engine's first connection is checked
        with pytest.raises(refusal, match=r"SSL was required|from code asks for TLS") as raised:
            engine.pool.connect()
        assert PASSWORD not in str(raised.value)


@pytest.mark.only("mariadb", "mysql")
def test_the_password_is_not_sent_to_a_server_without_tls(kind, scheme, server_with, proxy):
    watched = proxy(server_with(kind, None)[1])
    watched.cut_before(PASSWORD.encode())
    engine = open_engine(locate(f"{scheme}://{watched.url.partition('://')[2]}?ssl=true"))
    with pytest.raises((ConfigurationError, engine.dialect.dbapi.OperationalError)):
        engine.pool.connect()
    assert not watched.fired.is_set()


@pytest.mark.parametrize("options", ["", "sslmode=prefer"])
def test_a_server_without_tls_is_accepted_when_nobody_insisted(engine_for, options):
    assert not encrypted(engine_for(options, certificate=None))


def test_tls_can_be_turned_off(engine_for):
    assert not encrypted(engine_for("sslmode=disable", certificate="good"))


@pytest.mark.parametrize(
    ("options", "certificate"),
    [
        ("ssl_ca=stranger.pem", "good"),
        ("sslmode=require&ssl_ca=stranger.pem", "good"),
        ("sslmode=verify-ca", "good"),
        ("sslaccept=strict", "good"),
        ("sslmode=verify-full&ssl_ca=ca.pem", "misnamed"),
    ],
)
def test_a_certificate_that_does_not_verify_is_refused(engine_for, options, certificate):
    engine = engine_for(options, certificate=certificate)
    with pytest.raises(engine.dialect.dbapi.OperationalError, match=r"(?i)certificate"):
        engine.pool.connect()


def test_verify_ca_does_not_check_the_host_name(engine_for, scheme):
    if "mysqldb" in scheme:
        pytest.skip("On libmariadb, mysqlclient checks the host name whenever it verifies.")
    assert encrypted(engine_for("sslmode=verify-ca&ssl_ca=ca.pem", certificate="misnamed"))


@pytest.mark.only("mariadb", "mysql")
def test_a_client_certificate_is_presented(engine_for, server_with, kind):
    def require(what):
        with server_with(kind, "good")[0].admin() as conn:
            conn.execute(text(f"ALTER USER {USER}@'{HOST}' REQUIRE {what}"))

    require("X509")
    try:
        assert encrypted(engine_for("sslcert=client.pem&sslkey=client.key", certificate="good"))
        engine = engine_for("ssl=true", certificate="good")
        with pytest.raises(engine.dialect.dbapi.OperationalError, match="Access denied"):
            engine.pool.connect()
    finally:
        require("NONE")


def test_a_unix_socket_needs_no_tls(kind, scheme, server_with):
    server, url = server_with(kind, None)
    name = make_url(url).database
    if kind == "postgresql":
        address = f"postgres@/{name}?host={server.directory}&port={server.port}"
    else:
        address = f"root@/{name}?socket={server.directory}/socket"
    assert not encrypted(open_engine(locate(f"{scheme}://{address}")))
